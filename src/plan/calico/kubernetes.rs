//! The hand-off's files in the state folder, and what Kubernetes is to do with them.

use ipnet::IpNet;

use super::{Install, Obstacle, Prepare, Task};
use crate::{
    calico::{Client, Part, Settings, Sites, layout},
    etcd::Url,
    inventory::{CalicoMode, Role},
    plan::{Draft, Refusal},
    report::list,
};

/// kubeadm's default for the addresses of Services.
const SERVICES: IpNet = IpNet::new_assert(std::net::IpAddr::V4(std::net::Ipv4Addr::new(10, 96, 0, 0)), 12);

impl Draft<'_> {
    pub(super) fn prepare(&mut self, settings: &Settings, sites: Sites) -> Result<Option<Prepare>, Refusal> {
        let handoff = &self.expected.handoff;
        let prepared = &handoff.prepared;
        let mut prepare = Prepare {
            settings: settings.clone(),
            sites,
            kubeadm: false,
            kustomization: false,
            upstream: false,
            reissue: false,
        };
        if self.cluster.calico.mode == CalicoMode::Kubernetes {
            prepare.upstream = match &handoff.source {
                // The copy serves as well, for a command that is not about Calico.
                Some(Err(_)) if !self.leads_handoff && prepared.inputs.upstream.is_some() => false,
                Some(Err(unusable)) => return Err(Obstacle::Source(unusable.clone().into()).into()),
                Some(Ok(manifest)) => *manifest != prepared.inputs.upstream,
                None => prepared.inputs.upstream.is_some(),
            };
            let has_secret = self.cluster.calico_uses_etcd();
            prepare.reissue = has_secret && self.needs_certificate(Client::Calico, &prepared.handed)?;
            let trust = has_secret && prepared.handed.trusted != self.expected.keys.trusted.client;
            let is_same = prepared.kustomization.is_some()
                && prepared.kustomization == settings.kustomization(&prepared.inputs).ok();
            prepare.kustomization = prepare.upstream || prepare.reissue || trust || !is_same;
            prepare.kubeadm = settings.api_endpoint.is_some() && prepared.kubeadm != settings.kubeadm().ok();
        }
        let differs = prepare.kubeadm || prepare.kustomization || prepare.sites != prepared.sites;
        if self.leads_handoff {
            self.advise_on_kubeadm(settings);
        }
        Ok(differs.then_some(prepare))
    }

    fn advise_on_kubeadm(&mut self, settings: &Settings) {
        let Some(endpoint) = &settings.api_endpoint else { return };
        if self.cluster.kubernetes.endpoint.is_none() && self.cluster.hosts_with(Role::ControlPlane).nth(1).is_some() {
            self.warn_once(format!(
                "all nodes will depend on the one control plane at {endpoint}: set `kubernetes.endpoint` to a load balancer before `kubeadm init`"
            ));
        }
        let pool = settings.network.pool;
        if pool.contains(&SERVICES) || SERVICES.contains(&pool) {
            self.warn_once(format!(
                "{pool} overlaps kubeadm's default for Services, {SERVICES}: give kubeadm another `serviceSubnet`"
            ));
        }
    }

    /// Neither an API server nor Calico's pods learn of a change by themselves.
    pub(super) fn tell_of_restarts(&mut self, installs: &[Install], prepare: Option<&Prepare>) {
        let handoff = &self.expected.handoff;
        let (mut moved, mut stale) = (Vec::new(), Vec::new());
        for install in installs {
            let marker = handoff.node(&install.host).and_then(|node| node.marker.as_ref());
            let Some(before) = marker.filter(|marker| marker.parts.contains(&Part::ApiServer)) else { continue };
            if before.endpoints != install.marker.endpoints {
                moved.push(&install.host);
            } else if before.generation != install.marker.generation
                || install.trust.union(&install.reissue).any(|client| *client == Client::ApiServer)
            {
                stale.push(&install.host);
            }
        }
        let is_rewritten = prepare.is_some_and(|it| it.kustomization) && handoff.prepared.kustomization.is_some();
        let warnings = [
            (!moved.is_empty()).then(|| {
                let (endpoints, pod) = (Url::join(&self.expected.endpoints()), layout::API_SERVER_POD);
                format!("afterwards, restart kube-apiserver on {}, one at a time, with --etcd-servers={endpoints} (in {pod})", list(moved))
            }),
            (!stale.is_empty()).then(|| format!("afterwards, restart kube-apiserver on {}, one at a time", list(stale))),
            (is_rewritten && !handoff.has_kubeconfig).then(|| {
                "afterwards, restart Calico's pods with the new files: `quorate calico apply --kubeconfig FILE`".into()
            }),
        ];
        warnings.into_iter().flatten().for_each(|warning| self.warn_once(warning));
    }

    pub(super) fn roll_out(&mut self, settings: &Settings) -> Result<(), Refusal> {
        let handoff = &self.expected.handoff;
        if self.cluster.calico.mode != CalicoMode::Kubernetes || !handoff.has_kubeconfig {
            return Ok(());
        }
        let digest = settings.digest(&handoff.prepared.inputs);
        match &handoff.kubernetes {
            Some(Ok(rollout)) if rollout.is_of(&digest) && (rollout.is_done() || !self.leads_handoff) => return Ok(()),
            Some(Ok(rollout)) if rollout.is_of(&digest) => {}
            _ => self.tasks([Task::Apply(settings.clone().into())])?,
        }
        self.tasks([Task::AwaitRollout])
    }
}
