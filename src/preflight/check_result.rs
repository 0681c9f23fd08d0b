//! What a check returns. `checks::run_all` adds the id of the check, which turns the result into a `Finding`.

use super::{CheckId, Finding, FlowEnd, Message, Status, fix::Fix};
use crate::host::HostName;

/// The fields mean the same as the fields of `Finding`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CheckResult {
    pub host: Option<HostName>,
    pub status: Status,
    pub message: Message,
    pub help: Option<String>,
    pub flow: Option<FlowEnd>,
    pub fix: Option<Fix>,
}

impl CheckResult {
    fn new(status: Status, message: impl Into<Message>) -> Self {
        Self { host: None, status, message: message.into(), help: None, flow: None, fix: None }
    }

    pub fn pass(message: impl Into<Message>) -> Self {
        Self::new(Status::Pass, message)
    }

    pub fn skip(why: impl Into<Message>) -> Self {
        Self::new(Status::Skip, why)
    }

    pub fn warn(message: impl Into<Message>, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..Self::new(Status::Warn, message) }
    }

    pub fn fail(message: impl Into<Message>, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..Self::new(Status::Fail, message) }
    }

    #[must_use]
    pub fn on(self, host: &HostName) -> Self {
        Self { host: Some(host.clone()), ..self }
    }

    #[must_use]
    pub fn fixed_by(self, fix: impl Into<Option<Fix>>) -> Self {
        Self { fix: fix.into(), ..self }
    }

    pub fn into_finding(self, id: CheckId) -> Finding {
        let Self { host, status, message, help, flow, fix } = self;
        Finding { id, host, status, message, help, flow, fix }
    }
}

/// Returns `problems`, or a pass with `message` if there are no problems.
pub fn or_pass(problems: impl IntoIterator<Item = CheckResult>, message: impl Into<Message>) -> Vec<CheckResult> {
    let problems: Vec<CheckResult> = problems.into_iter().collect();
    if problems.is_empty() { vec![CheckResult::pass(message)] } else { problems }
}
