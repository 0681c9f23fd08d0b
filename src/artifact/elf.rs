//! Tells which processor a Linux program is built for, and which libraries it needs.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use elf::{ElfStream, abi, endian::LittleEndian};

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

/// Returns the names of the shared libraries that the program loads, or `None` if it is no program that loads any.
pub fn libraries(path: &Path) -> Option<Vec<String>> {
    let mut program = ElfStream::<LittleEndian, _>::open_stream(File::open(path).ok()?).ok()?;
    let needed = program.dynamic().ok()??.into_iter().filter(|entry| entry.d_tag == abi::DT_NEEDED);
    let offsets: Vec<u64> = needed.map(|entry| entry.d_val()).collect();
    let section = *program.section_header_by_name(".dynstr").ok()??;
    let names = program.section_data_as_strtab(&section).ok()?;
    offsets.into_iter().map(|offset| Some(names.get(offset.try_into().ok()?).ok()?.to_owned())).collect()
}
