//! The `calico-version` check: quorate's settings fit this release of Calico.

use crate::{
    inventory::CalicoMode,
    preflight::{CheckResult, Evidence},
};

pub fn check(evidence: &Evidence) -> Vec<CheckResult> {
    let calico = &evidence.cluster.calico;
    if calico.mode == CalicoMode::Off || !evidence.selected_hosts().any(|host| host.runs_calico) {
        return Vec::new();
    }
    let fail = |why: &str| {
        CheckResult::fail(
            format!("Calico {} {why}", calico.version),
            "set calico.version to a release from 3.29 to 3.32",
        )
    };
    vec![match calico.version.parse::<semver::Version>().map_or(0, |version| version.minor) {
        ..29 => fail("exits at its start when it is told to make no pool for the other address family"),
        33.. => fail("has no /bin/calico-node, which quorate's probes run"),
        _ => CheckResult::pass(format!("quorate's settings fit Calico {}", calico.version)),
    }]
}
