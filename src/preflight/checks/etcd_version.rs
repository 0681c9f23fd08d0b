//! The `etcd-version` check: the release of etcd has no known fault.

use crate::{
    etcd::{Fault, Version},
    inventory::Role,
    preflight::{CheckResult, Evidence},
};

pub fn check(evidence: &Evidence) -> Vec<CheckResult> {
    let Evidence { cluster, observed, version, .. } = evidence;
    let unreachable_roles = evidence.unreachable.values().filter(|host| host.is_selected).map(|host| &host.roles);
    let mut selected_roles = unreachable_roles.chain(evidence.selected_hosts().map(|host| &host.roles));
    if !selected_roles.any(|roles| roles.contains(&Role::Etcd)) {
        return vec![];
    }
    let in_cluster = observed.auth.as_ref().filter(|_| observed.is_bootstrapped()).map(|auth| auth.enabled);
    let auth = cluster.etcd.auth.or(in_cluster).unwrap_or(cluster.calico_uses_etcd());
    vec![evaluate(*version, auth, observed.is_bootstrapped())]
}

fn evaluate(version: Version, auth: bool, is_running: bool) -> CheckResult {
    let faults = version.faults(auth);
    let fixed_in = faults.iter().filter_map(|fault| fault.fixed_in).max();
    let wanted = fixed_in.map_or(Version::DEFAULT.to_string(), |fixed_in| format!("{fixed_in} or later"));
    let then = if is_running { ", then run `quorate upgrade`" } else { "" };
    let help = format!("set `etcd.version`, or `etcd.source`, to {wanted}{then}");
    let text = |faults: &[&Fault]| {
        format!("etcd {version} {}", faults.iter().map(|fault| fault.text).collect::<Vec<_>>().join("; "))
    };
    match faults.iter().partition::<Vec<_>, _>(|fault| fault.fatal) {
        (fatal, _) if !fatal.is_empty() => CheckResult::fail(text(&fatal), help),
        (_, lesser) if !lesser.is_empty() => CheckResult::warn(text(&lesser), help),
        _ => CheckResult::pass(format!("etcd {version} has no known fault")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::preflight::Status;

    #[test]
    fn many_faults_make_one_finding_that_names_the_patch_free_of_all() {
        let lesser = evaluate(Version::v3(5, 16), false, false);
        assert_eq!((lesser.status, lesser.message.to_string().matches("3.5.16").count()), (Status::Warn, 1));
        assert!(lesser.help.unwrap().contains("3.5.33 or later"));
        assert_eq!(evaluate(Version::v3(5, 16), true, false).status, Status::Fail);
        assert_eq!(evaluate(Version::DEFAULT, true, false).status, Status::Pass);
    }
}
