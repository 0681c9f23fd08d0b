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

/// Writes a tar archive of files that only their owner may read. Each has its path and its content.
pub fn write_tar<'a, W: io::Write>(out: W, files: impl Iterator<Item = (impl AsRef<Path>, &'a [u8])>) -> io::Result<W> {
    let mut archive = tar::Builder::new(out);
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o600);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(time::OffsetDateTime::now_utc().unix_timestamp().unsigned_abs());
        archive.append_data(&mut header, path, content)?;
    }
    archive.into_inner()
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
