//! Reads the buckets of a bbolt database, which is the format of etcd's snapshots, one page at a time.

use std::{
    collections::HashSet,
    fs::File,
    io::{self, ErrorKind},
    os::unix::fs::FileExt,
};

/// The header of a page has this size, and so has each element that follows the header.
const UNIT: usize = 16;
const BRANCH_PAGE: u64 = 1;
const LEAF_PAGE: u64 = 2;

pub struct Database {
    file: File,
    bytes: u64,
    page_size: u64,
    /// The page with the names of the buckets.
    root: u64,
}

type Visit<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> io::Result<()>;

impl Database {
    /// The first two pages each describe a transaction, and the later of those two counts.
    pub fn open(file: File) -> io::Result<Self> {
        let read_meta = |offset: u64| {
            let mut page = [0; 80];
            file.read_exact_at(&mut page, offset)?;
            Ok::<_, io::Error>((number(&page, 64, 8)?, number(&page, 24, 4)?, number(&page, 32, 8)?))
        };
        let first = read_meta(0)?;
        let (_, page_size, root) = first.max(read_meta(first.1)?);
        Ok(Self { bytes: file.metadata()?.len(), file, page_size, root })
    }

    /// Calls `visit` with each key and its value, in the order of the keys. A bucket that does not exist has none.
    pub fn for_each(&self, bucket: &str, mut visit: impl FnMut(&[u8], &[u8]) -> io::Result<()>) -> io::Result<()> {
        self.walk(self.page(self.root)?, &mut |name, header| match number(header, 0, 8) {
            _ if name != bucket.as_bytes() => Ok(()),
            // A small bucket has its only page right behind its header.
            Ok(0) => self.walk(header.get(UNIT..).ok_or_else(damaged)?.into(), &mut visit),
            root => self.walk(self.page(root?)?, &mut visit),
        })
    }

    fn walk(&self, mut page: Vec<u8>, visit: Visit) -> io::Result<()> {
        let (mut pending, mut seen) = (Vec::new(), HashSet::new());
        loop {
            let elements = (1..=number(&page, 10, 2)? as usize).map(|index| index * UNIT);
            match number(&page, 8, 2)? {
                BRANCH_PAGE => pending.extend(elements.rev().map(|at| number(&page, at + 8, 8))),
                LEAF_PAGE => elements.into_iter().try_for_each(|at| {
                    let [offset, key, value] =
                        [4, 8, 12].map(|field| number(&page, at + field, 4).map(|it| it as usize));
                    let (key, rest) =
                        page.get(at + offset?..).ok_or_else(damaged)?.split_at_checked(key?).ok_or_else(damaged)?;
                    visit(key, rest.get(..value?).ok_or_else(damaged)?)
                })?,
                _ => return Err(damaged()),
            }
            match pending.pop().transpose()? {
                Some(id) if seen.insert(id) => page = self.page(id)?,
                Some(_) => return Err(damaged()),
                None => return Ok(()),
            }
        }
    }

    /// Reads a page, together with the pages into which it overflows.
    fn page(&self, id: u64) -> io::Result<Vec<u8>> {
        let (offset, mut header) =
            (id.checked_mul(self.page_size).filter(|at| *at < self.bytes).ok_or_else(damaged)?, [0; UNIT]);
        self.file.read_exact_at(&mut header, offset)?;
        let size =
            (number(&header, 12, 4)? + 1).checked_mul(self.page_size).filter(|size| *size <= self.bytes - offset);
        let mut page = vec![0; size.ok_or_else(damaged)? as usize];
        self.file.read_exact_at(&mut page, offset).map(|()| page)
    }
}

/// Reads a little-endian number of `size` bytes.
fn number(bytes: &[u8], at: usize, size: usize) -> io::Result<u64> {
    let field = bytes.get(at..at + size).ok_or_else(damaged)?;
    Ok(field.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte)))
}

pub fn damaged() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "a page of its database makes no sense")
}
