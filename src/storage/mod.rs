//! Helpers for stored files: atomic writes, and the format number in JSON files.

pub mod format;
pub mod pending;

use std::{io, path::Path};

pub use pending::PendingFile;

use crate::error::{Error, ErrorId};

/// Returns the time in UTC, to the microsecond, in a form that suits a file name and sorts by age.
pub fn timestamp() -> String {
    let format = time::macros::format_description!("[year][month][day]T[hour][minute][second].[subsecond digits:6]Z");
    time::OffsetDateTime::now_utc().format(format).unwrap_or_default()
}

/// Returns the error "cannot VERB PATH" for a file on the controller, with help that fits the cause.
pub fn cannot(verb: &str, path: &Path, error: &io::Error) -> Error {
    let failure = Error::failed(ErrorId::File, format!("cannot {verb} {}: {error}", path.display()));
    match error.kind() {
        io::ErrorKind::PermissionDenied => failure.help("check its owner and mode, and those of its folder"),
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => failure.help("free some space and run this again"),
        _ => failure,
    }
}
