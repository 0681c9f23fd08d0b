//! Typed operations on a host: its facts, files and units.

mod address;
mod arch;
mod bin_dir;
mod change;
mod checksum;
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
pub use checksum::with_sha256;
pub use facts::{Facts, Interface};
pub use files::{File, Files};
pub use fleet::{Fleet, Host, unreachable};
pub use lock::Locked;
pub use name::HostName;
pub use unit::{Activity, JournalLine, Unit};
