//! The `etcd-version` check: the release of etcd has no known fault.

use crate::{
    etcd::{FAULTS_AS_OF, Fault, Trigger, Version},
    inventory::Role,
    preflight::{CheckResult, Evidence, Status, SurveyedHost, kubernetes},
};

pub fn check(evidence: &Evidence) -> Vec<CheckResult> {
    let Evidence { cluster, observed, version, .. } = evidence;
    let unreachable_roles = evidence.unreachable.values().filter(|host| host.is_selected).map(|host| &host.roles);
    let mut selected_roles = unreachable_roles.chain(evidence.selected_hosts().map(|host| &host.roles));
    if !selected_roles.any(|roles| roles.contains(&Role::Etcd) || cluster.kubernetes.install) {
        return vec![];
    }
    let in_cluster = observed.auth.as_ref().filter(|_| observed.is_bootstrapped()).map(|auth| auth.enabled);
    let auth = cluster.etcd.auth.or(in_cluster).unwrap_or(cluster.calico_uses_etcd());
    let mut triggers = vec![Trigger::Always];
    triggers.extend([Trigger::Auth, Trigger::ConfinedClient].into_iter().filter(|_| auth));
    triggers.extend(cluster.api_server_hosts().next().map(|_| Trigger::Kubeadm));
    let mut result = evaluate(*version, &triggers, observed.is_bootstrapped());
    // These faults are only warnings for what already works, but no Kubernetes is newly installed over them.
    let leaks_secrets = (cluster.calico_uses_etcd() && auth).then_some(Trigger::ConfinedClient);
    let blocking: Vec<Trigger> = [Trigger::Kubeadm].into_iter().chain(leaks_secrets).collect();
    let is_new_node = |host: &SurveyedHost| host.runs_kubernetes && host.survey.get(kubernetes::MARKER).is_none();
    if evidence.selected_hosts().any(is_new_node) && !version.faults(&blocking).is_empty() {
        result.status = Status::Fail;
    }
    vec![result]
}

/// Any cluster may meet these some day. Their faults only warn here, and the command that sets one off decides.
const LATER: [Trigger; 2] = [Trigger::Defragmentation, Trigger::MinorUpgrade];

fn evaluate(version: Version, present: &[Trigger], is_running: bool) -> CheckResult {
    let triggers = [present, &LATER].concat();
    let faults = version.faults(&triggers);
    let free_of_all = Some(version.with_fixes_for(&triggers)).filter(|fixed| *fixed != version);
    let help = |fixed_in: Option<Version>| {
        let wanted = fixed_in.map_or(Version::DEFAULT.to_string(), |fixed_in| format!("{fixed_in} or later"));
        let then = if is_running { ", then run `quorate upgrade`" } else { "" };
        format!("set `etcd.version`, or `etcd.source`, to {wanted}{then}")
    };
    let text = |faults: &[&Fault]| {
        format!("etcd {version} {}", faults.iter().map(|fault| fault.text).collect::<Vec<_>>().join("; "))
    };
    match faults.iter().partition::<Vec<_>, _>(|fault| fault.fatal && present.contains(&fault.trigger)) {
        (fatal, _) if !fatal.is_empty() => {
            // A patch is always within reach, while a running cluster may be unable to go to the next minor version.
            let patch = faults.iter().filter_map(|fault| fault.fixed_in).filter(|fix| fix.minor == version.minor).max();
            CheckResult::fail(text(&fatal), help(patch))
        }
        (_, lesser) if !lesser.is_empty() => CheckResult::warn(text(&lesser), help(free_of_all)),
        _ => CheckResult::pass(format!("etcd {version} has no fault known as of {FAULTS_AS_OF}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::preflight::Status;

    const PLAIN: &[Trigger] = &[Trigger::Always];
    const AUTH: &[Trigger] = &[Trigger::Always, Trigger::Auth, Trigger::ConfinedClient];

    #[test]
    fn many_faults_make_one_finding_that_names_the_patch_free_of_all() {
        let lesser = evaluate(Version::v3(5, 16), PLAIN, false);
        assert_eq!((lesser.status, lesser.message.to_string().matches("3.5.16").count()), (Status::Warn, 1));
        assert!(lesser.help.unwrap().contains("3.5.33 or later"));
        assert_eq!(evaluate(Version::v3(5, 16), AUTH, false).status, Status::Fail);
        let pass = evaluate(Version::DEFAULT, AUTH, false);
        assert!(pass.status == Status::Pass && pass.message.to_string().contains(FAULTS_AS_OF));
    }

    #[test]
    fn the_last_3_4_warns_of_its_support_and_of_the_watch_leak() {
        let result = evaluate(Version::v3(4, 45), AUTH, true);
        let message = result.message.to_string();
        assert!(result.status == Status::Warn && message.contains("support") && message.contains("watch"), "{message}");
        assert!(result.help.unwrap().contains("3.5.33"));
        assert!(evaluate(Version::v3(4, 23), AUTH, true).help.unwrap().contains("3.4.44"));
    }

    #[test]
    fn the_floor_of_kubeadm_is_named_only_where_kubeadm_is_used() {
        let names_kubeadm =
            |version, triggers| evaluate(version, triggers, false).message.to_string().contains("kubeadm");
        let kubeadm = &[Trigger::Always, Trigger::Kubeadm][..];
        assert!(names_kubeadm(Version::v3(4, 45), kubeadm) && names_kubeadm(Version::v3(5, 23), kubeadm));
        assert!(!names_kubeadm(Version::v3(5, 24), kubeadm) && !names_kubeadm(Version::v3(5, 23), PLAIN));
    }
}
