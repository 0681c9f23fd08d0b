//! The `resources` check: the host has enough memory and cores for its roles.

use crate::{
    preflight::{CheckResult, Evidence, SurveyedHost, needs::Resources},
    report::{bytes, count, list},
};

pub fn check(_: &Evidence, host: &SurveyedHost) -> Vec<CheckResult> {
    let (Some(memory), Some(cores)) = (host.figures.total_memory, host.figures.cores) else {
        return vec![CheckResult::skip("its memory and cores could not be read")];
    };
    // The limits are in decimal megabytes. A machine with that many MiB therefore passes, although its kernel reserves
    // some of the memory.
    let lacks = |wanted: Resources| memory < wanted.memory_mb * 1_000_000 || cores < wanted.cores;
    let compare = |wanted: Resources, verb| {
        let wanted = [Some(bytes(wanted.memory_mb * 1_000_000)), (wanted.cores > 0).then(|| cores_text(wanted.cores))];
        let has = format!("{} of memory and {}", bytes(memory), cores_text(cores));
        format!("it has {has}; {} {verb} for {}", list(wanted.into_iter().flatten()), list(&host.roles))
    };
    let (needs, help) = (&host.needs, "add memory or cores, or move the host's roles to a larger machine");
    vec![if lacks(needs.minimum) {
        CheckResult::fail(compare(needs.minimum, "are needed"), help)
    } else if lacks(needs.advised) {
        CheckResult::warn(compare(needs.advised, "are advised"), help)
    } else {
        CheckResult::pass(compare(needs.minimum, "are needed"))
    }]
}

fn cores_text(cores: u64) -> String {
    count(usize::try_from(cores).unwrap_or(usize::MAX), "core")
}
