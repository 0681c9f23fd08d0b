//! Keeps kubeadm's config current, and tells the operator what Kubernetes needs of them.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;

use super::{KubernetesStep, Observation, Settings, layout};
use crate::{etcd::Url, host::HostName, plan::Draft, report::list};

/// kubeadm's default for the addresses of Services.
const SERVICE_CIDR: IpNet = IpNet::new_assert(IpAddr::V4(Ipv4Addr::new(10, 96, 0, 0)), 12);

/// Returns the step that updates kubeadm's config in the state folder, if that differs, and predicts the step.
pub fn update_kubeadm_config(kubernetes: &mut Observation, settings: &Settings) -> Option<KubernetesStep> {
    let wanted = settings.kubeadm_config().ok().map(|file| file.content);
    if settings.api_endpoint.is_none() || kubernetes.kubeadm_config == wanted {
        return None;
    }
    kubernetes.kubeadm_config = wanted;
    Some(KubernetesStep::WriteKubeadmConfig(settings.clone()))
}

/// Warns of settings that are hard to change once `kubeadm init` has run.
pub fn warn_before_init(draft: &mut Draft, settings: &Settings) {
    let Some(endpoint) = &settings.api_endpoint else { return };
    if draft.cluster.kubernetes.endpoint.is_none() && draft.cluster.api_server_hosts().nth(1).is_some() {
        draft.warn(format!(
            "all nodes will depend on the one control plane at {endpoint}: set `kubernetes.endpoint` to a load balancer before `kubeadm init`"
        ));
    }
    let pool = settings.pod_cidr;
    if pool.contains(&SERVICE_CIDR) || SERVICE_CIDR.contains(&pool) {
        draft.warn(format!(
            "{pool} overlaps kubeadm's default for Services, {SERVICE_CIDR}: give kubeadm another `serviceSubnet`"
        ));
    }
}

/// Warns that the API servers on `hosts` must be given the new members, which they do not discover by themselves.
pub fn warn_of_new_endpoints(draft: &mut Draft, hosts: &[&HostName]) {
    if !hosts.is_empty() {
        let (endpoints, pod) = (Url::join(&draft.predicted.endpoints()), layout::API_SERVER_POD);
        draft.warn(format!(
            "afterwards, restart kube-apiserver on {}, one at a time, with --etcd-servers={endpoints} (in {pod})",
            list(hosts)
        ));
    }
}

/// Warns that the API servers on `hosts` must restart to pick up new certificates or restored data.
pub fn warn_of_restart(draft: &mut Draft, hosts: &[&HostName]) {
    if !hosts.is_empty() {
        draft.warn(format!("afterwards, restart kube-apiserver on {}, one at a time", list(hosts)));
    }
}
