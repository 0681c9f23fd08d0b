//! What a check says: of one host, of one flow, or of the whole.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{fix::Fix, needs::Port};
use crate::{host::HostName, inventory::Ignore};

/// From the least grave to the gravest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Pass,
    Skip,
    Warn,
    Fail,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// That of its check, which `checks::judge` fills in.
    pub id: &'static str,
    /// For a flow, its destination. `None` for the controller and for the cluster as a whole.
    pub host: Option<HostName>,
    pub status: Status,
    /// Does not name `host`, so that equal findings on many hosts can be told in one line.
    pub message: String,
    pub help: Option<String>,
    #[serde(flatten)]
    pub flow: Option<FlowEnd>,
    #[serde(skip)]
    pub fix: Option<Fix>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct FlowEnd {
    pub from: HostName,
    #[serde(flatten)]
    pub port: Port,
    /// How it is blocked, in one word.
    #[serde(skip)]
    pub blocked: Option<&'static str>,
}

impl Finding {
    pub fn new(status: Status, message: impl Into<String>) -> Self {
        Self { id: "", host: None, status, message: message.into(), help: None, flow: None, fix: None }
    }

    pub fn pass(message: impl Into<String>) -> Self {
        Self::new(Status::Pass, message)
    }

    pub fn skip(why: impl Into<String>) -> Self {
        Self::new(Status::Skip, why)
    }

    pub fn warn(message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..Self::new(Status::Warn, message) }
    }

    pub fn fail(message: impl Into<String>, help: impl Into<String>) -> Self {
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

    pub fn is_blocked(&self) -> bool {
        self.flow.as_ref().is_some_and(|flow| flow.blocked.is_some())
    }

    pub fn hosts(&self) -> impl Iterator<Item = &HostName> {
        self.host.iter().chain(self.flow.as_ref().map(|flow| &flow.from))
    }

    /// A flow involves both of its ends, and a finding without a host involves any host.
    pub fn involves(&self, hosts: &BTreeSet<HostName>) -> bool {
        self.hosts().any(|host| hosts.contains(host)) || self.host.is_none() && !hosts.is_empty()
    }

    /// What the operator has accepted is neither a failure nor ours to fix.
    pub fn soften(&mut self, ignored: &[Ignore]) {
        let covers = |ignore: &Ignore| {
            ignore.check == self.id && ignore.host.as_ref().is_none_or(|host| self.hosts().any(|own| own == host))
        };
        if ignored.iter().any(covers) {
            self.fix = None;
            if self.status == Status::Fail {
                self.status = Status::Warn;
                self.message += " (ignored)";
            }
        }
    }
}

/// `problems`, or where there are none, a pass in these words.
pub fn or_pass(problems: impl IntoIterator<Item = Finding>, message: impl Into<String>) -> Vec<Finding> {
    let problems: Vec<Finding> = problems.into_iter().collect();
    if problems.is_empty() { vec![Finding::pass(message)] } else { problems }
}
