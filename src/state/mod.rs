//! The state folder on the controller, and files that are never seen half-written.

mod client_files;
mod folder;
pub mod format;
mod keyring;
mod own_ca;
mod pending;
mod record;
mod succession;

use std::{io, path::Path};

pub use client_files::ClientFiles;
pub use folder::Folder;
pub use keyring::{Keyring, Keys};
pub use own_ca::{OwnCa, Unready};
pub use pending::PendingFile;
pub use record::{KnownLogin, KnownMember, Lost, Record};

use crate::error::{Error, ErrorId};

/// The time in UTC, for a file's name: it sorts in order, and no two are the same.
pub fn timestamp() -> String {
    let format = time::macros::format_description!("[year][month][day]T[hour][minute][second].[subsecond digits:6]Z");
    time::OffsetDateTime::now_utc().format(format).unwrap_or_default()
}

/// Words a failure to `verb` a file on the controller.
fn cannot(verb: &str, path: &Path, error: &io::Error) -> Error {
    let failure = Error::failed(ErrorId::File, format!("cannot {verb} {}: {error}", path.display()));
    match error.kind() {
        io::ErrorKind::PermissionDenied => failure.help("check its owner and mode, and those of its folder"),
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => failure.help("free some space and run this again"),
        _ => failure,
    }
}
