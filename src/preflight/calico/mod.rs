//! What preflight does only for hosts with a pod network: the checks, the script that gathers their facts, and their
//! fixes. Calico's ports, programs, kernel modules and sysctls are data in `roles/calico.yaml`.

mod fix;
pub mod forwarding;
pub mod kernel;
pub mod libraries;
pub mod network_manager;
pub mod pod_cidr;
pub mod version;

pub use fix::CalicoFix;

use super::{SurveyedHost, survey::SurveyScript};
use crate::inventory::Cluster;

pub fn survey_script(cluster: &Cluster, host: &SurveyedHost) -> SurveyScript {
    let family = if cluster.calico.pod_cidr.addr().is_ipv4() { "-4" } else { "-6" };
    let sysctls = host.needs.sysctls.keys().map(|key| sysctl_path(key));
    // Every kernel has CONFIG_NET, so finding that option proves that the kernel's config could be read.
    let options = host.needs.modules.values().fold("NET".to_owned(), |all, option| format!("{all}|{option}"));
    let modules = host.needs.modules.keys().cloned();
    let arguments = [family.into(), options].into_iter().chain(modules).chain(sysctls).collect();
    SurveyScript { name: "read the kernel's settings", text: include_str!("survey.sh"), arguments }
}

fn sysctl_path(key: &str) -> String {
    format!("/proc/sys/{}", key.replace('.', "/"))
}
