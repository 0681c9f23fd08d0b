//! Plans the steps on members. Each file is one part of which the operations are composed.

mod checks;
mod config;
mod create;
mod defrag;
mod join;
mod leave;
mod move_data;
mod reconfigure;
mod record;
mod reissue;
mod repair;
mod upgrade;
pub mod wanted;

pub use checks::*;
pub use config::*;
pub use create::*;
pub use defrag::*;
pub use join::*;
pub use leave::*;
pub use move_data::*;
pub use reconfigure::*;
pub use record::*;
pub use reissue::*;
pub use repair::*;
pub use upgrade::*;
