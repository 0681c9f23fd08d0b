//! Typed operations on a host: its facts, files and units.

mod address;
mod arch;
mod bin_dir;
mod change;
mod facts;
mod files;
mod fleet;
mod lock;
mod name;
mod unit;

pub use address::Address;
pub use arch::Arch;
pub use bin_dir::{BinDir, BinDirState};
pub use change::{Change, previous};
pub use facts::{Facts, Interface};
pub use files::{File, Files};
pub use fleet::{Fleet, Host, unreachable};
pub use name::HostName;
pub use unit::{Activity, JournalLine, Unit};

/// Returns `script` after the definition of the shell function `sha256`, which prints the checksum of its input.
pub fn with_sha256(script: &str) -> String {
    [include_str!("sha256.sh"), script].concat()
}
