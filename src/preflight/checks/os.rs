//! `os`: Linux with systemd, on a processor that etcd is built for.

use crate::preflight::{CheckResult, Evidence, Site, or_pass};

pub fn check(_: &Evidence, site: &Site) -> Vec<CheckResult> {
    let facts = &site.machine.facts;
    let system = site.figures.os_name.as_deref().unwrap_or("this system");
    let init = (!site.survey.lists("paths", "/run/systemd/system"))
        .then(|| CheckResult::fail(format!("{system} was not booted with systemd"), "use a Linux that runs systemd"));
    let processor = facts.arch().is_none().then(|| {
        let message = format!("the processor is {}, and only x86_64 and aarch64 are supported", facts.machine);
        CheckResult::fail(message, "use a 64-bit system on amd64 or arm64")
    });
    or_pass(init.into_iter().chain(processor), format!("{system} with systemd on {}", facts.machine))
}
