//! The `libraries` check: in mode host, the host has the shared libraries that `calico-node` loads.

use crate::{
    artifact::elf,
    inventory::{CalicoMode, Cluster},
    preflight::{CheckResult, Evidence, SurveyedHost, or_pass, survey::SurveyScript},
};

/// Calico's release is built where libpcap has this name. Debian and Ubuntu call the same library `libpcap.so.0.8`.
const LIBPCAP: &str = "libpcap.so.1";

/// Returns `None` unless the hosts are to run a `calico-node` that loads libraries.
pub fn survey_script(cluster: &Cluster) -> Option<SurveyScript> {
    let source = cluster.calico.source.as_ref().filter(|_| cluster.calico.mode == CalicoMode::Host)?;
    let arguments = elf::libraries(&source.join("calico-node"))?;
    Some(SurveyScript { name: "look for Calico's libraries", text: include_str!("libraries.sh"), arguments })
}

pub fn check(_: &Evidence, host: &SurveyedHost) -> Vec<CheckResult> {
    if host.survey.get("missing-libraries").is_none() {
        return Vec::new();
    }
    let debian_libpcap = host.survey.lines("debian-libpcap").next().and_then(|path| path.rsplit_once('/'));
    let failures = host.survey.lines("missing-libraries").map(|library| {
        let help = match debian_libpcap {
            Some((folder, name)) if library == LIBPCAP => format!("ln -s {name} {folder}/{LIBPCAP}"),
            Some(_) | None => format!("install the package that has {library}, then run `quorate preflight` again"),
        };
        CheckResult::fail(format!("calico-node needs {library}, which the host lacks"), help)
    });
    or_pass(failures, "the host has the libraries that calico-node needs")
}
