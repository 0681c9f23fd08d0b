//! Takes etcd's programs out of a release tarball.

use std::{
    fmt::Display,
    fs::File,
    io::{self, ErrorKind, Read},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use flate2::read::MultiGzDecoder;

use super::{PROGRAMS, cache, lacking, program, version_in};
use crate::{error::Result, etcd::Version};

/// Many times the size of any of the programs.
const SIZE_LIMIT: u64 = 1 << 30;

/// Writes the programs into `folder`, and gives their version where it can be told.
pub fn unpack(tarball: impl Read, folder: &Path, origin: impl Display) -> Result<Option<Version>> {
    let named = extract(tarball, folder).map_err(|error| match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => cache::unusable(folder, &error),
        _ => lacking(format!("cannot unpack {origin} as a .tar.gz: {error}")),
    })?;
    Ok(program::version(&folder.join("etcd")).or(named))
}

/// Only regular files are taken, and under our own names, so no path or link in the archive leads anywhere.
fn extract(tarball: impl Read, folder: &Path) -> io::Result<Option<Version>> {
    let mut archive = tar::Archive::new(MultiGzDecoder::new(tarball));
    let mut named = None;
    for entry in archive.entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        let Some(name) = PROGRAMS.into_iter().find(|name| path.ends_with(name)) else { continue };
        if !entry.header().entry_type().is_file() {
            continue;
        }
        if entry.size() > SIZE_LIMIT {
            return Err(io::Error::other(format!("its {name} is too large")));
        }
        let target = folder.join(name);
        if target.exists() {
            return Err(io::Error::other(format!("it holds more than one {name}")));
        }
        let mut file = io::BufWriter::with_capacity(
            256 << 10,
            File::options().write(true).create_new(true).mode(0o755).open(target)?,
        );
        io::copy(&mut entry, &mut file)?;
        file.into_inner()?.sync_all()?;
        named = named.or_else(|| version_in(&path.to_string_lossy()));
    }
    // gzip's own checksum comes last.
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    Ok(named)
}
