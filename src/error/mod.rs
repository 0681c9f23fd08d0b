//! The one error type: where it happened, what was seen, and what to do about it.

mod id;

use std::fmt;

pub use id::ErrorId;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The exit codes of a run that fails. Scripts rely on them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    /// The run failed part-way, or the cluster is not healthy. Hosts may have changed.
    Failed = 1,
    /// The command line or the inventory is wrong.
    Usage = 2,
    /// A preflight check failed, which includes SSH and sudo.
    Preflight = 3,
    /// The change is unsafe, the cluster is locked, or the operator did not agree.
    Refused = 4,
    /// The operator has pressed Ctrl-C. A shell reports the same code for a program that this signal kills.
    Interrupted = 130,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error {
    pub exit: Exit,
    pub id: ErrorId,
    /// The host on which the error happened. It is printed before the message, which does not repeat it.
    pub host: Option<String>,
    pub message: String,
    /// Each detail is a place, such as a host or a line of a file, and what was seen there.
    pub details: Vec<(String, String)>,
    pub help: Option<String>,
}

impl Error {
    pub fn new(exit: Exit, id: ErrorId, message: impl Into<String>) -> Self {
        Self { exit, id, host: None, message: message.into(), details: Vec::new(), help: None }
    }

    pub fn failed(id: ErrorId, message: impl Into<String>) -> Self {
        Self::new(Exit::Failed, id, message)
    }

    pub fn usage(id: ErrorId, message: impl Into<String>) -> Self {
        Self::new(Exit::Usage, id, message)
    }

    pub fn preflight(id: ErrorId, message: impl Into<String>) -> Self {
        Self::new(Exit::Preflight, id, message)
    }

    pub fn refused(id: ErrorId, message: impl Into<String>) -> Self {
        Self::new(Exit::Refused, id, message)
    }

    #[must_use]
    pub fn on(mut self, host: impl fmt::Display) -> Self {
        self.host = Some(host.to_string());
        self
    }

    /// The first line of the error: the host, if there is one, and the message.
    pub fn headline(&self) -> String {
        match &self.host {
            Some(host) => format!("{host}: {}", self.message),
            None => self.message.clone(),
        }
    }

    #[must_use]
    pub fn detail(mut self, place: impl fmt::Display, seen: impl Into<String>) -> Self {
        self.details.push((place.to_string(), seen.into()));
        self
    }

    #[must_use]
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }
}

/// Shows the headline and then each detail on a line of its own. The help is left out.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.headline())?;
        let width = self.details.iter().map(|(place, _)| place.chars().count()).max().unwrap_or(0);
        self.details.iter().try_for_each(|(place, seen)| write!(f, "\n  {place:width$}  {seen}"))
    }
}

impl std::error::Error for Error {}
