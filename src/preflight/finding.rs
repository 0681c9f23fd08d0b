//! What a check has found about one host, one flow or the whole cluster.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{CheckId, Message, fix::Fix, needs::Port};
use crate::{host::HostName, inventory::Ignore};

/// The variants are ordered from the least severe to the most severe.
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
    pub id: CheckId,
    /// The host that the finding is about, which for a flow is the destination. It is `None` for the controller and for
    /// the cluster as a whole.
    pub host: Option<HostName>,
    pub status: Status,
    /// The message does not name `host`, so that equal findings on many hosts can be printed as one line.
    pub message: Message,
    pub help: Option<String>,
    #[serde(flatten)]
    pub flow: Option<FlowEnd>,
    #[serde(skip)]
    pub fix: Option<Fix>,
}

/// The source and the port of the flow that a finding is about.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct FlowEnd {
    pub from: HostName,
    #[serde(flatten)]
    pub port: Port,
    /// How the flow is blocked, or `None` if it is not.
    #[serde(skip)]
    pub blocked: Option<Blockage>,
}

/// The ways in which a flow can be blocked. Each is displayed as a cell of the grid of blocked flows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Blockage {
    Dropped,
    Refused,
    #[strum(to_string = "wrong host")]
    WrongHost,
    #[strum(to_string = "no name")]
    Unresolved,
}

impl Finding {
    pub fn is_blocked(&self) -> bool {
        self.flow.as_ref().is_some_and(|flow| flow.blocked.is_some())
    }

    /// Returns the host of the finding, and for a flow also its source.
    pub fn hosts(&self) -> impl Iterator<Item = &HostName> {
        self.host.iter().chain(self.flow.as_ref().map(|flow| &flow.from))
    }

    /// Returns whether the finding concerns any of `hosts`. A flow concerns both of its ends, and a finding without a
    /// host concerns every host.
    pub fn involves(&self, hosts: &BTreeSet<HostName>) -> bool {
        self.hosts().any(|host| hosts.contains(host)) || self.host.is_none() && !hosts.is_empty()
    }

    /// If `ignored` covers this finding, turns a failure into a warning and drops the fix.
    pub fn apply_ignores(&mut self, ignored: &[Ignore]) {
        let covers = |ignore: &Ignore| {
            ignore.check.parse() == Ok(self.id)
                && ignore.host.as_ref().is_none_or(|host| self.hosts().any(|own| own == host))
        };
        if ignored.iter().any(covers) {
            self.fix = None;
            if self.status == Status::Fail {
                self.status = Status::Warn;
                self.message.push_str(" (ignored)");
            }
        }
    }
}
