//! Keeps one SSH connection to each host, and runs scripts in a root shell over that connection.
//!
//! The four main modules are listed in the order in which a login uses them, each with its helpers.
//!
//! ```text
//! client       logs in to many hosts      settings, without_openssh, tokens, known_hosts, passwords, trial
//! connection   is one SSH connection      dial, quick_ack, liveness, auth, keys, stream, throttle
//! elevate      starts the root shell      login_command, sudo_error
//! session      runs scripts in the shell  script, shell, log, command_line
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
mod login_command;
mod passwords;
mod quick_ack;
mod request;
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
mod trial;
mod without_openssh;

pub use client::{Client, Options};
pub use failure::{Failure, FailureKind};
pub use script::{Input, Output, Script, quote};
pub use session::{Lock, Session};
pub use shell::end_all_shells;
pub use stream::Stream;
pub use target::{Login, Password, Target};
