//! The `identity` check: each host is a separate machine, with its own host name and machine-id.

use crate::preflight::{CheckResult, Evidence, SurveyedHost, or_pass};

pub fn check(evidence: &Evidence, host: &SurveyedHost) -> Vec<CheckResult> {
    if let Some(other) = evidence.duplicate_of(host) {
        let help = "list the machine once in the inventory, with all its roles, or correct the address of one of the two hosts";
        return vec![CheckResult::fail(format!("it is the same machine as {}", other.name), help)];
    }
    let sharing = |file: &'static str| {
        let own = host.survey.lines(file).next().unwrap_or_default();
        let is_equal =
            move |other: &&SurveyedHost| other.survey.lines(file).next().is_some_and(|it| it.eq_ignore_ascii_case(own));
        (own, evidence.hosts.iter().filter(|other| other.name != host.name).filter(is_equal))
    };
    let (name, mut same_name) = sharing("/proc/sys/kernel/hostname");
    let (message, rename) = (format!("its host name {name} is also another host's"), "hostnamectl set-hostname NAME");
    let is_local = name.split('.').next().is_some_and(|first| first.eq_ignore_ascii_case("localhost"));
    let naming = if host.runs_calico && same_name.clone().any(|other| other.runs_calico) {
        Some(CheckResult::fail(format!("{message}, and Calico tells its nodes apart by name"), rename))
    } else if same_name.next().is_some() {
        Some(CheckResult::warn(message, rename))
    } else {
        (host.runs_calico && is_local).then(|| CheckResult::warn(format!("its host name is {name}"), rename))
    };
    let (id, mut clones) = sharing("/etc/machine-id");
    let cloned = clones.next().map(|_| {
        let help = "rm -f /etc/machine-id /var/lib/dbus/machine-id && systemd-machine-id-setup && reboot";
        CheckResult::warn(format!("its machine-id {id} is also another host's: they are clones"), help)
    });
    or_pass(naming.into_iter().chain(cloned), "its host name and machine-id are its own")
}
