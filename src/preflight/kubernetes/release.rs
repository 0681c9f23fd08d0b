//! The `kubernetes-version` check: the programs can be had, and their version goes with those of etcd and Calico.

use semver::Version;

use crate::{
    inventory::CalicoMode,
    preflight::{CheckResult, Evidence, or_pass},
};

/// The minor versions whose kubeadm takes the config that quorate writes, as far as is known.
const MINORS: std::ops::RangeInclusive<u64> = 33..=36;

pub fn check(evidence: &Evidence) -> Vec<CheckResult> {
    let calico = &evidence.cluster.calico;
    match evidence.kubernetes.as_ref().map(|source| &source.version) {
        None => Vec::new(),
        Some(Err(error)) => vec![CheckResult::fail(error.headline(), error.help.clone().unwrap_or_default())],
        Some(Ok(version)) => {
            let calico = calico.version.parse().ok().filter(|_| calico.mode != CalicoMode::Off);
            let problems = [unsupported(version), calico.and_then(|calico| untested_with_calico(version, &calico))];
            or_pass(problems.into_iter().flatten(), format!("the programs of Kubernetes {version} can be had"))
        }
    }
}

fn unsupported(version: &Version) -> Option<CheckResult> {
    let message =
        format!("quorate installs Kubernetes 1.{} to 1.{}, and this is {version}", MINORS.start(), MINORS.end());
    let help = "set kubernetes.version or kubernetes.source to one of those";
    match version.minor {
        minor if minor < *MINORS.start() => Some(CheckResult::fail(message, help)),
        minor if minor > *MINORS.end() => Some(CheckResult::warn(message, help)),
        _ => None,
    }
}

/// Calico 3.32 is tested on Kubernetes 1.34 to 1.36, and each earlier release on the three versions one before.
fn untested_with_calico(version: &Version, calico: &Version) -> Option<CheckResult> {
    let (oldest, newest) = (calico.minor.saturating_add(2), calico.minor.saturating_add(4));
    (!(oldest..=newest).contains(&version.minor)).then(|| {
        let message =
            format!("Calico {calico} is made for about Kubernetes 1.{oldest} to 1.{newest}, and not {version}");
        CheckResult::warn(message, "set calico.version or kubernetes.version so that the two go together")
    })
}
