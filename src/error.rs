//! The one error type: where it happened, what was seen, and what to do about it.

use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The exit codes of failure. Scripts rely on them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    /// Failed part-way, or not healthy. Hosts may have changed.
    Failed = 1,
    /// Bad usage or inventory.
    Usage = 2,
    /// Preflight failed, SSH and sudo included.
    Preflight = 3,
    /// Unsafe, locked, or not confirmed.
    Refused = 4,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error {
    pub exit: Exit,
    /// A stable word that scripts may match on.
    pub id: &'static str,
    pub message: String,
    /// What was seen where: a host or a file's line, and the finding.
    pub details: Vec<(String, String)>,
    pub help: Option<String>,
}

impl Error {
    pub fn new(exit: Exit, id: &'static str, message: impl Into<String>) -> Self {
        Self { exit, id, message: message.into(), details: Vec::new(), help: None }
    }

    pub fn failed(id: &'static str, message: impl Into<String>) -> Self {
        Self::new(Exit::Failed, id, message)
    }

    pub fn usage(id: &'static str, message: impl Into<String>) -> Self {
        Self::new(Exit::Usage, id, message)
    }

    pub fn preflight(id: &'static str, message: impl Into<String>) -> Self {
        Self::new(Exit::Preflight, id, message)
    }

    pub fn refused(id: &'static str, message: impl Into<String>) -> Self {
        Self::new(Exit::Refused, id, message)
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

/// The message and its details, one a line, without the help.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        let width = self.details.iter().map(|(place, _)| place.chars().count()).max().unwrap_or(0);
        self.details.iter().try_for_each(|(place, seen)| write!(f, "\n  {place:width$}  {seen}"))
    }
}

impl std::error::Error for Error {}
