//! The `time-sync` check: a time service keeps the clock right.

use crate::preflight::{CheckResult, Evidence, SurveyedHost, fix::Fix, survey::Survey};

/// The time services in order of preference. Debian's names come before Red Hat's, which are only aliases on Debian.
const SERVICES: [&str; 6] = ["chrony", "chronyd", "ntpsec", "ntp", "ntpd", "systemd-timesyncd"];

pub fn check(_: &Evidence, host: &SurveyedHost) -> Vec<CheckResult> {
    vec![evaluate(&host.survey, host.machine.etcd.unit.is_running())]
}

fn evaluate(survey: &Survey, runs_etcd: bool) -> CheckResult {
    let services = [
        ("chrony", survey.get("chrony").map(chrony_is_synchronised), "chronyc sources"),
        (
            "systemd-timesyncd",
            survey.runs("systemd-timesyncd").then(|| survey.lists("paths", "/run/systemd/timesync/synchronized")),
            "timedatectl timesync-status",
        ),
        ("ntpd or PTP", survey.get("kernel-synchronised").map(|output| output.trim() == "yes"), "ntpq -p"),
    ];
    if let Some((name, ..)) = services.iter().find(|(_, synchronised, _)| *synchronised == Some(true)) {
        return CheckResult::pass(format!("synchronised by {name}"));
    }
    if let Some((name, _, command)) = services.iter().find(|(_, synchronised, _)| synchronised.is_some()) {
        let help = format!(
            "run `{command}` to check that the service reaches a server; if it has just started, wait a minute"
        );
        return CheckResult::warn(format!("{name} runs, but the clock is not synchronised"), help);
    }
    let is_usable =
        |unit: &String| survey.lists("paths", &format!("/lib/systemd/system/{unit}")) && !survey.lists("masked", unit);
    let warn = |help: String| CheckResult::warn("no time service runs", help);
    match SERVICES.iter().map(|name| format!("{name}.service")).find(is_usable) {
        // A time service may step the clock when it starts, which would expire the leases of a running member.
        Some(unit) if runs_etcd => {
            warn(format!("systemctl enable --now {unit}, one member at a time: it may step the clock"))
        }
        Some(unit) => {
            warn(format!("systemctl enable --now {unit}, or add --fix")).fixed_by(Fix::StartTimeService(unit))
        }
        None => warn("install chrony".into()),
    }
}

/// chrony still reports a normal state long after its last server has gone, so a source must also be selected.
fn chrony_is_synchronised(output: &str) -> bool {
    !output.contains("Not synchronised") && output.lines().any(|source| source.split(',').nth(1) == Some("*"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::preflight::Status;

    #[test]
    fn chrony_needs_a_selected_source() {
        let with = |source: &str| {
            evaluate(&Survey::of(&[("chrony", &format!("C0000201,192.0.2.1,9,Normal\n{source}"))]), false).status
        };
        assert_eq!([with("^,*,192.0.2.1,8,6,377"), with("^,?,192.0.2.1,8,6,0")], [Status::Pass, Status::Warn]);
    }

    #[test]
    fn no_service_is_started_under_a_running_member() {
        let survey = Survey::of(&[("paths", "/lib/systemd/system/chronyd.service")]);
        assert_eq!(evaluate(&survey, false).fix, Some(Fix::StartTimeService("chronyd.service".into())));
        assert_eq!(evaluate(&survey, true).fix, None);
    }
}
