//! `ssh` and `sudo`: quorate can log in, and become root.

use crate::{
    error::ErrorId,
    preflight::{Absent, Evidence, Finding},
};

pub fn ssh(evidence: &Evidence) -> Vec<Finding> {
    const PASS: &str = "logged in";
    check(
        evidence,
        PASS,
        |absent, failure| if absent.error.id == ErrorId::Sudo { Finding::pass(PASS) } else { failure },
    )
}

pub fn sudo(evidence: &Evidence) -> Vec<Finding> {
    let skip = || Finding::skip("not logged in, so nothing else was checked");
    check(evidence, "became root", |absent, failure| if absent.error.id == ErrorId::Sudo { failure } else { skip() })
}

fn check(evidence: &Evidence, pass: &str, of_absent: impl Fn(&Absent, Finding) -> Finding) -> Vec<Finding> {
    let absent = evidence.absent.iter().filter(|(_, absent)| absent.judged).map(|(name, absent)| {
        let error = &absent.error;
        let help = error.help.as_deref().unwrap_or("run this again with -v to see each command that is sent");
        of_absent(absent, Finding::fail(&error.message, help)).on(name)
    });
    evidence.judged().map(|site| Finding::pass(pass).on(site.name)).chain(absent).collect()
}
