//! The `tools` check: the programs that the host's roles need are installed.

use std::collections::BTreeSet;

use crate::{
    preflight::{CheckResult, Evidence, SurveyedHost, or_pass},
    report::list,
};

pub fn check(_: &Evidence, host: &SurveyedHost) -> Vec<CheckResult> {
    let (needed, for_probes): (Vec<&str>, Vec<&str>) =
        host.survey.lines("missing").partition(|tool| host.needs.tools.contains(*tool));
    let failure =
        (!needed.is_empty()).then(|| CheckResult::fail(format!("it has no {}", list(&needed)), install(host, &needed)));
    let warning = (!for_probes.is_empty()).then(|| {
        let message = format!("it has no {}, so its flows cannot be probed", list(&for_probes));
        CheckResult::warn(message, install(host, &for_probes))
    });
    or_pass(failure.into_iter().chain(warning), "all needed programs are there")
}

fn install(host: &SurveyedHost, tools: &[&str]) -> String {
    let is_rpm = host.survey.lines("/etc/os-release").any(|line| line.starts_with("ID") && line.contains("fedora"));
    let packages: BTreeSet<&str> = tools.iter().map(|tool| package(tool, is_rpm)).collect();
    format!("{} install {}", if is_rpm { "dnf" } else { "apt-get" }, Vec::from_iter(packages).join(" "))
}

fn package(tool: &str, is_rpm: bool) -> &str {
    match (tool, is_rpm) {
        ("iptables" | "ipset", _) => tool,
        ("ip" | "ss", true) => "iproute",
        ("ip" | "ss", false) => "iproute2",
        ("logger", true) => "util-linux",
        ("logger", false) => "bsdutils",
        ("getent", true) => "glibc-common",
        ("getent", false) => "libc-bin",
        ("losetup" | "mount", false) => "mount",
        ("losetup" | "mount" | "nsenter" | "unshare", _) => "util-linux",
        ("journalctl" | "systemctl" | "systemd-run" | "systemd-socket-activate", _) => "systemd",
        _ => "coreutils",
    }
}
