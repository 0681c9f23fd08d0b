//! One connection to each host, and a root shell on it.
//!
//! ```text
//! client       logs in to many hosts      settings, tokens, known_hosts, passwords
//! connection   one SSH connection         dial, pulse, auth, keys, stream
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
mod log;
mod passwords;
mod pulse;
mod script;
mod session;
mod settings;
mod shell;
mod stream;
mod target;
#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests;
mod tokens;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use client::{Client, Options};
pub use failure::{Failure, Stage};
pub use script::{Input, Output, Script, quote};
pub use session::{Lock, Session};
pub use stream::Stream;
pub use target::{Login, Password, Target};

/// No value behind these locks is ever half-updated, so one that a panic has poisoned is still good.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn random<const N: usize>() -> Result<[u8; N], Failure> {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes)
        .map_err(|_| Failure::new(Stage::Connect, "this machine gives no random bytes"))?;
    Ok(bytes)
}
