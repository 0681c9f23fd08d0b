//! Stored files: those that are never seen half-written, and the format number in those that hold JSON.

pub mod format;
pub mod pending;

use std::{io, path::Path};

pub use pending::PendingFile;

use crate::error::{Error, ErrorId};

/// The time in UTC, for a file's name: it sorts in order, and no two are the same.
pub fn timestamp() -> String {
    let format = time::macros::format_description!("[year][month][day]T[hour][minute][second].[subsecond digits:6]Z");
    time::OffsetDateTime::now_utc().format(format).unwrap_or_default()
}

/// Words a failure to `verb` a file on the controller.
pub fn cannot(verb: &str, path: &Path, error: &io::Error) -> Error {
    let failure = Error::failed(ErrorId::File, format!("cannot {verb} {}: {error}", path.display()));
    match error.kind() {
        io::ErrorKind::PermissionDenied => failure.help("check its owner and mode, and those of its folder"),
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => failure.help("free some space and run this again"),
        _ => failure,
    }
}
