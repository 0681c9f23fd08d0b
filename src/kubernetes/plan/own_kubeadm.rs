//! Keeps kubeadm's config current for an operator who runs kubeadm, and says what Kubernetes needs of that operator.

use crate::{
    error::Result,
    etcd::Url,
    host::HostName,
    kubernetes::{KubernetesStep, Observation, Settings, layout},
    plan::Draft,
    report::list,
};

/// Returns the step that updates kubeadm's configs in the state folder, if they differ, and predicts the step.
pub fn update_kubeadm_configs(kubernetes: &mut Observation, settings: &Settings) -> Result<Option<KubernetesStep>> {
    let mut files = settings.state_files()?;
    files.retain(|(path, text)| settings.api_endpoint.is_some() && kubernetes.kubeadm_configs.get(path) != Some(text));
    kubernetes.kubeadm_configs.extend(files.clone());
    Ok((!files.is_empty()).then_some(KubernetesStep::WriteKubeadmConfigs(files)))
}

/// Warns of settings that are hard to change once `kubeadm init` has run.
pub fn warn_before_init(draft: &mut Draft, settings: &Settings) {
    let Some(endpoint) = &settings.api_endpoint else { return };
    if draft.cluster.kubernetes.endpoint.is_none() && draft.cluster.api_server_hosts().nth(1).is_some() {
        draft.warn(format!(
            "all nodes will depend on the one control plane at {endpoint}: set `kubernetes.endpoint` to a load balancer before `kubeadm init`"
        ));
    }
    if !settings.off_default_route.is_empty() {
        draft.warn(format!(
            "on {}, kubeadm would take the address of the default route and not the host's `ip`: join with handoff/kubeadm-join-HOST.yaml from the state folder",
            list(settings.off_default_route.keys())
        ));
    }
    let (pool, services) = (settings.pod_cidr, draft.cluster.service_cidr());
    if pool.contains(&services) || services.contains(&pool) {
        draft.warn(format!(
            "{pool} overlaps the addresses of Services, {services}: set another `kubernetes.service_cidr`"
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
