//! Certificates of outside clients that expire soon. quorate cannot renew them, because their keys are with the clients.

use std::time::Duration;

use super::{Claim, Problem, ProblemId};
use crate::{
    history::History,
    observe::Observed,
    pki::{Certificate, RENEW_BEFORE, date},
    report::duration,
};

pub fn client_problems(observed: &Observed, history: &History) -> Vec<Problem> {
    let problem = |(name, certificate): (&str, Certificate)| {
        let message = match u64::try_from(certificate.not_after - observed.now) {
            Ok(left) => {
                format!("the certificate of the client {name} expires in {}", duration(Duration::from_secs(left)))
            }
            Err(_) => format!("the certificate of the client {name} has expired"),
        };
        let password = if certificate.common_name.is_empty() { " --password" } else { "" };
        let forget = match observed.is_auth_enabled() {
            true => format!("quorate certs revoke {name}"),
            false => format!("quorate tunnel -- etcdctl user delete {name}"),
        };
        let help = format!(
            "run `quorate certs issue {name}{password}` with the access that it has, and give the client the new files; \
             if the client is gone, run `{forget}`"
        );
        let evidence = format!("the newest certificate for {name} is valid until {}", date(certificate.not_after));
        Claim::warning(ProblemId::ClientExpiry, None, message, help).with_evidence(evidence)
    };
    let due = history.issued(observed.auth.as_ref()).filter(|(_, it)| it.not_after - observed.now < RENEW_BEFORE);
    due.map(problem).collect()
}
