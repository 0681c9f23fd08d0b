//! The state folder on the controller: a cluster's keys, its last known members, and its backups and logs.

mod archive;
pub mod encryption;
mod folder;
mod keyring;
mod own_ca;
mod record;
mod rotation;

pub use archive::Archive;
pub use folder::Folder;
pub use keyring::{Keyring, Keys};
pub use own_ca::{OwnCa, OwnCaError};
pub use record::{KnownLogin, KnownMember, LostMember, Record};
