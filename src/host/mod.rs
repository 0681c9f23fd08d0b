//! Typed operations on a host: its facts, files and units.

mod address;
mod arch;
mod name;

pub use address::Address;
pub use arch::Arch;
pub use name::HostName;
