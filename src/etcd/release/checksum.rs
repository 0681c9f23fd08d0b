//! SHA-256 sums, and the files that list them.

use std::{
    fmt::Display,
    io::{self, Read},
};

use aws_lc_rs::digest::{Context, SHA256};

use crate::error::{Error, ErrorId, Result};

pub const SUMS_FILE: &str = "SHA256SUMS";

/// Reads to the end, shows each piece to `seen`, and gives the sum in hex.
pub fn of(mut reader: impl Read, mut seen: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<String> {
    let mut context = Context::new(&SHA256);
    let mut buffer = vec![0; 128 << 10];
    loop {
        let piece = match reader.read(&mut buffer) {
            Ok(0) => return Ok(hex::encode(context.finish())),
            Ok(length) => &buffer[..length],
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(error) => return Err(error),
        };
        context.update(piece);
        seen(piece)?;
    }
}

/// The sum that `sums`, as `sha256sum` prints them, gives for the file `name`.
pub fn listed(sums: &str, name: &str, origin: impl Display) -> Result<String> {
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

pub fn require(expected: &str, found: &str, origin: impl Display) -> Result<()> {
    if expected == found {
        return Ok(());
    }
    Err(Error::refused(ErrorId::Checksum, format!("{origin} has the wrong SHA-256"))
        .detail("expected", expected)
        .detail("found", found)
        .help("the file is damaged or has been replaced: get it again from a source that you trust"))
}
