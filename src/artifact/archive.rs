//! Extracts a product's programs from a release tarball.

use std::{
    fmt::Display,
    fs::File,
    io::{self, Read},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use flate2::read::MultiGzDecoder;

use super::{Product, cache};
use crate::error::Result;

/// The largest program that is extracted. Real programs are many times smaller.
const SIZE_LIMIT: u64 = 1 << 30;

pub fn is_tarball(name: &str) -> bool {
    name.ends_with(".tar.gz") || name.ends_with(".tgz")
}

/// Writes the product's programs into `folder`, and returns the paths that they had in the tarball. A program that the
/// tarball lacks is not an error. `origin` names the tarball in messages.
pub fn unpack(product: &Product, tarball: impl Read, folder: &Path, origin: impl Display) -> Result<Vec<PathBuf>> {
    extract(product.programs, tarball, folder).map_err(|error| {
        if cache::is_disk_full(&error) {
            cache::unwritable(folder, &error)
        } else {
            (product.source_error)(format!("cannot unpack {origin} as a .tar.gz: {error}"))
        }
    })
}

/// Extracts only regular files, and only under the names in `programs`. A path or a link in the tarball can therefore
/// never write outside `folder`.
fn extract(programs: &[&str], tarball: impl Read, folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut archive = tar::Archive::new(MultiGzDecoder::new(tarball));
    let mut extracted = Vec::new();
    for entry in archive.entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        let Some(name) = programs.iter().find(|name| path.ends_with(name)) else { continue };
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
        extracted.push(path);
    }
    // gzip's own checksum is at the end of the stream, so it is checked only if the rest is read too.
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    Ok(extracted)
}
