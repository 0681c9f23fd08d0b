//! The `os` check: the host runs Linux with systemd, on a processor for which etcd is built.

use crate::preflight::{CheckResult, Evidence, SurveyedHost, or_pass};

pub fn check(_: &Evidence, host: &SurveyedHost) -> Vec<CheckResult> {
    let facts = &host.machine.facts;
    let system = host.figures.os_name.as_deref().unwrap_or("this system");
    let init = (!host.survey.lists("paths", "/run/systemd/system"))
        .then(|| CheckResult::fail(format!("{system} was not booted with systemd"), "use a Linux that runs systemd"));
    let processor = facts.arch().is_none().then(|| {
        let message = format!("the processor is {}, and only x86_64 and aarch64 are supported", facts.machine);
        CheckResult::fail(message, "use a 64-bit system on amd64 or arm64")
    });
    or_pass(init.into_iter().chain(processor), format!("{system} with systemd on {}", facts.machine))
}
