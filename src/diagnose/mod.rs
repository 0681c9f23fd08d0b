//! Works out from an observation what is wrong, why, and which command cures it. This module does no I/O.

mod access;
mod adoption;
mod advice;
mod authority;
mod backups;
mod clients;
mod cluster;
mod creation;
mod exit;
mod id;
mod identity;
mod links;
mod member;
mod restore;
mod warnings;

pub use clients::client_problems;
pub use id::ProblemId;
use serde::Serialize;
pub use warnings::{expiry_warning, leaf_evidence};

use crate::{error::Error, host::HostName, inventory::Cluster, observe::Observed};

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Problem {
    pub id: ProblemId,
    pub host: Option<HostName>,
    /// For a problem with a link, this is the host at the other end.
    #[serde(skip)]
    pub peer: Option<HostName>,
    pub message: String,
    /// The observations that the problem rests on. There is always at least one.
    pub evidence: Vec<String>,
    pub help: String,
    #[serde(serialize_with = "as_warning_or_error")]
    pub severity: Severity,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// The cluster is healthy in spite of the problem.
    Warning,
    /// The cluster is not healthy, but may be in a moment.
    Transient,
    /// The problem will not pass by itself if it is still there after a few seconds.
    Persistent,
    /// The problem will not pass by itself.
    Fatal,
}

fn as_warning_or_error<S: serde::Serializer>(severity: &Severity, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(if *severity == Severity::Warning { "warning" } else { "error" })
}

/// A problem whose evidence has not been given yet. Nothing can report it in this form.
#[must_use]
pub struct Claim(Problem);

impl Claim {
    fn new(
        severity: Severity,
        id: ProblemId,
        host: Option<&HostName>,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Self {
        let (host, message, help) = (host.cloned(), message.into(), help.into());
        Self(Problem { id, host, peer: None, message, evidence: Vec::new(), help, severity })
    }

    pub fn warning(
        id: ProblemId,
        host: Option<&HostName>,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Self {
        Self::new(Severity::Warning, id, host, message, help)
    }

    /// Claims a problem that makes the cluster unhealthy, and that may pass by itself.
    pub fn transient(
        id: ProblemId,
        host: Option<&HostName>,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Self {
        Self::new(Severity::Transient, id, host, message, help)
    }

    pub fn with_evidence(self, evidence: impl Into<String>) -> Problem {
        self.0.with_evidence(evidence)
    }
}

impl Problem {
    #[must_use]
    fn with_evidence(mut self, evidence: impl Into<String>) -> Self {
        self.evidence.push(evidence.into());
        self
    }

    pub fn is_warning(&self) -> bool {
        self.severity == Severity::Warning
    }

    /// Adds the problems to `error` as details. An error without help gets the help of the most severe problem.
    pub fn explain<'a>(error: Error, problems: impl IntoIterator<Item = &'a Self>) -> Error {
        let problems: Vec<&Self> = problems.into_iter().filter(|problem| !problem.is_warning()).collect();
        let help = problems.iter().rev().max_by_key(|problem| problem.severity).map(|problem| problem.help.clone());
        let error = problems.iter().fold(error, |error, problem| {
            error.detail(problem.host.as_ref().map_or("cluster", HostName::as_str), &problem.message)
        });
        Error { help: error.help.clone().or(help), ..error }
    }
}

/// Lists the cluster's problems, with the warnings last. A cluster with only warnings is healthy: all members have the
/// same cluster id, leader and users, no alarm is raised, every link is up in both directions, and each voter serves a
/// linearizable read.
pub fn diagnose(cluster: &Cluster, observed: &Observed) -> Vec<Problem> {
    let mut problems = cluster::problems(cluster, observed);
    problems.extend(observed.members.iter().flat_map(|m| member::problems(cluster, observed, m)));
    problems.extend(links::problems(observed));
    problems.extend(identity::problems(cluster, observed));
    problems.extend(warnings::problems(cluster, observed));
    problems.extend(authority::problems(observed));
    problems.extend(access::problems(observed));
    problems.extend(backups::problems(cluster, observed));
    problems.extend(adoption::problems(observed));
    creation::revise(observed, &mut problems);
    restore::revise(observed, &mut problems);
    adoption::revise(observed, &mut problems);
    problems.sort_by_key(Problem::is_warning);
    problems
}
