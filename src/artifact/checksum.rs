//! Computes SHA-256 sums, and checks files against a `SHA256SUMS` list.

use std::{
    fmt::Display,
    fs::{self, File},
    io::{self, Read, Seek},
    path::Path,
};

use aws_lc_rs::digest::{Context, SHA256};

use super::Product;
use crate::error::{Error, ErrorId, Result};

pub(super) const SUMS_FILE: &str = "SHA256SUMS";

/// Opens a local file, and returns it with its SHA-256. If a `SHA256SUMS` is beside the file, the sum must match.
pub fn open_verified(product: &Product, path: &Path) -> Result<(File, String)> {
    let failed = |error| product.unreadable(path, &error);
    let mut file = File::open(path).map_err(failed)?;
    let sum = sha256(&mut file, |_| Ok(())).map_err(failed)?;
    let sums_path = path.with_file_name(SUMS_FILE);
    match fs::read(&sums_path) {
        Ok(sums) => {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let expected = find_in_list(&String::from_utf8_lossy(&sums), &name, sums_path.display())?;
            require_equal(&expected, &sum, path.display())?;
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Err(error) => return Err(product.unreadable(&sums_path, &error)),
    }
    file.rewind().map_err(failed)?;
    Ok((file, sum))
}

/// Reads `reader` to its end, passes each chunk to `on_chunk`, and returns the SHA-256 in hex.
pub fn sha256(mut reader: impl Read, mut on_chunk: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<String> {
    let mut context = Context::new(&SHA256);
    let mut buffer = vec![0; 128 << 10];
    loop {
        let chunk = match reader.read(&mut buffer) {
            Ok(0) => return Ok(hex::encode(context.finish())),
            Ok(length) => &buffer[..length],
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(error) => return Err(error),
        };
        context.update(chunk);
        on_chunk(chunk)?;
    }
}

/// Returns the sum of the file `name` from `sums`, which is a list in the format of `sha256sum`.
pub(super) fn find_in_list(sums: &str, name: &str, origin: impl Display) -> Result<String> {
    let sum_of = |line: &str| {
        let (sum, path) = line.trim().split_once(char::is_whitespace)?;
        let file = path.trim_start().trim_start_matches('*').rsplit('/').next()?;
        (file == name && sum.len() == 64).then(|| sum.to_ascii_lowercase())
    };
    sums.lines().find_map(sum_of).ok_or_else(|| {
        Error::refused(ErrorId::Checksum, format!("{origin} has no SHA-256 for {name}"))
            .help(format!("use the {SUMS_FILE} of that release, or add the line that `sha256sum {name}` prints"))
    })
}

pub(super) fn require_equal(expected: &str, found: &str, origin: impl Display) -> Result<()> {
    if expected == found {
        return Ok(());
    }
    Err(Error::refused(ErrorId::Checksum, format!("{origin} has the wrong SHA-256"))
        .detail("expected", expected)
        .detail("found", found)
        .help("the file is damaged or has been replaced: get it again from a source that you trust"))
}
