//! The `ssh` and `sudo` checks: quorate can log in, and can become root.

use crate::{
    error::{Error, ErrorId},
    preflight::{CheckResult, Evidence},
};

pub fn ssh(evidence: &Evidence) -> Vec<CheckResult> {
    const PASS: &str = "logged in";
    check(evidence, PASS, |error| if error.id == ErrorId::Sudo { CheckResult::pass(PASS) } else { failure(error) })
}

pub fn sudo(evidence: &Evidence) -> Vec<CheckResult> {
    let skip = || CheckResult::skip("not logged in, so nothing else was checked");
    check(evidence, "became root", |error| if error.id == ErrorId::Sudo { failure(error) } else { skip() })
}

/// Passes every selected host that answers, and calls `on_error` for every selected host that does not.
fn check(evidence: &Evidence, pass: &str, on_error: impl Fn(&Error) -> CheckResult) -> Vec<CheckResult> {
    let unreachable = evidence.unreachable.iter().filter(|(_, host)| host.is_selected);
    let unreachable = unreachable.map(|(name, host)| on_error(&host.error).on(name));
    evidence.selected_hosts().map(|host| CheckResult::pass(pass).on(host.name)).chain(unreachable).collect()
}

fn failure(error: &Error) -> CheckResult {
    let help = error.help.as_deref().unwrap_or("run the command again with -v to see what quorate sends to the host");
    CheckResult::fail(&error.message, help)
}
