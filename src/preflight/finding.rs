//! What a check says: of one host, of one flow, or of the whole.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{CheckId, Message, fix::Fix, needs::Port};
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
    pub id: CheckId,
    /// For a flow, its destination. `None` for the controller and for the cluster as a whole.
    pub host: Option<HostName>,
    pub status: Status,
    /// Does not name `host`, so that equal findings on many hosts can be told in one line.
    pub message: Message,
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

    pub fn hosts(&self) -> impl Iterator<Item = &HostName> {
        self.host.iter().chain(self.flow.as_ref().map(|flow| &flow.from))
    }

    /// A flow involves both of its ends, and a finding without a host involves any host.
    pub fn involves(&self, hosts: &BTreeSet<HostName>) -> bool {
        self.hosts().any(|host| hosts.contains(host)) || self.host.is_none() && !hosts.is_empty()
    }

    /// What the operator has accepted is neither a failure nor ours to fix.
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
