//! The state folder on the controller, and files that are never seen half-written.

mod folder;
mod pending;

pub use folder::Folder;
pub use pending::PendingFile;

use std::{io, path::Path};

use crate::error::Error;

/// Words a failure to `verb` a file on the controller.
fn cannot(verb: &str, path: &Path, error: &io::Error) -> Error {
    let failure = Error::failed("file", format!("cannot {verb} {}: {error}", path.display()));
    match error.kind() {
        io::ErrorKind::PermissionDenied => failure.help("check its owner and mode, and those of its folder"),
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => failure.help("free some space and run this again"),
        _ => failure,
    }
}
