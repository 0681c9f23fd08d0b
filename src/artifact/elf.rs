//! Tells which processor a Linux program is built for.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use crate::host::Arch;

/// Reads the processor from the file's ELF header. Returns `None` for any other processor or kind of file.
pub fn arch(path: &Path) -> io::Result<Option<Arch>> {
    let mut header = Vec::new();
    File::open(path)?.take(20).read_to_end(&mut header)?;
    // The bytes 2 and 1 mean 64 bits and little-endian. The last two bytes are the field `e_machine`.
    Ok(match header.as_slice() {
        [0x7f, b'E', b'L', b'F', 2, 1, .., 62, 0] => Some(Arch::Amd64),
        [0x7f, b'E', b'L', b'F', 2, 1, .., 183, 0] => Some(Arch::Arm64),
        _ => None,
    })
}
