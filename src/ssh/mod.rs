//! One connection to each host, and a root shell on it.
//!
//! ```text
//! client       logs in to many hosts      settings, tokens, known_hosts, passwords
//! connection   one SSH connection         dial, pulse, auth, keys, stream, pace
//! elevate      starts the root shell
//! session      runs scripts in it         script, shell, log, command_line
//! ```

mod auth;
mod client;
mod command_line;
mod connection;
mod dial;
mod elevate;
mod failure;
mod keys;
mod known_hosts;
mod liveness;
mod log;
mod passwords;
mod script;
mod session;
mod settings;
mod shell;
mod stream;
mod sudo_error;
mod target;
#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests;
mod throttle;
mod tokens;
mod without_openssh;

pub use client::{Client, Options};
pub use failure::{Failure, FailureKind};
pub use script::{Input, Output, Script, quote};
pub use session::{Lock, Session};
pub use stream::Stream;
pub use target::{Login, Password, Target};
