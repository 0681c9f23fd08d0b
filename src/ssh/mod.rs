//! One connection to each host, and a root shell on it.

mod client;
mod script;
mod session;
mod shell;
mod target;

pub use client::{Client, Options};
pub use script::{Input, Output, Script, quote};
pub use session::{Lock, Session, Stream};
pub use target::{Login, Password, Target};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub stage: Stage,
    pub message: String,
    pub help: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Connect,
    HostKey,
    Login,
    Sudo,
    /// The connection broke or fell silent, or a script timed out.
    Lost,
}

impl Failure {
    fn new(stage: Stage, message: impl Into<String>) -> Self {
        Self { stage, message: message.into(), help: None }
    }
}
