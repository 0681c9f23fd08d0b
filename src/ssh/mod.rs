//! One connection to each host, and a root shell on it.

mod target;

pub use target::{Login, Password, Target};
