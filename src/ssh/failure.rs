//! The error type of this module, which says why a host cannot be used.

use std::{fmt, io};

use crate::random::NoRandom;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FailureKind {
    Connect,
    HostKey,
    Login,
    Sudo,
    /// The connection broke or fell silent, or a script timed out.
    Lost,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Failure {
    pub kind: FailureKind,
    /// The message does not include the host's name.
    pub message: String,
    pub help: Option<String>,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), help: None }
    }

    #[must_use]
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// Adds the last lines of what the other side printed, if it printed anything.
    #[must_use]
    pub(super) fn quoting(mut self, output: &[u8]) -> Self {
        let output = String::from_utf8_lossy(output);
        let mut lines: Vec<&str> = output.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        let last = lines.split_off(lines.len().saturating_sub(3)).join(" ");
        if !last.is_empty() {
            self.message += ": ";
            self.message.extend(last.chars().take(400));
        }
        self
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

/// Returns the operating system's message for an error, without the "(os error N)" at its end.
pub fn reason(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or(&text).to_owned()
}

impl From<NoRandom> for Failure {
    fn from(why: NoRandom) -> Self {
        Self::new(FailureKind::Connect, why.to_string())
    }
}
