//! Snapshot files on the controller: saved from a member, and checked, in constant memory.

use std::{
    fmt::Display,
    fs::File,
    io::{self, Read, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use aws_lc_rs::digest::{Context, SHA256, SHA256_OUTPUT_LEN};

use super::{Api, within};
use crate::{
    error::{Error, ErrorId, Result},
    storage::PendingFile,
};

/// A bbolt database has these bytes after the header of its first page.
const MAGIC: [u8; 4] = 0xED0C_DAED_u32.to_le_bytes();
const MAGIC_AT: usize = 16;

/// A snapshot file that has been verified. It holds a database, followed by the SHA-256 of that database.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Snapshot {
    pub path: PathBuf,
    pub bytes: u64,
    /// The SHA-256 at the end of the file, in hex.
    pub digest: String,
}

/// Computes the SHA-256 of a snapshot while its bytes stream past.
struct Checksum {
    digest: Context,
    /// The last bytes so far, which may turn out to be the sum.
    tail: Vec<u8>,
    bytes: u64,
}

impl Checksum {
    fn new() -> Self {
        Self { digest: Context::new(&SHA256), tail: Vec::new(), bytes: 0 }
    }

    fn update(&mut self, bytes: &[u8]) {
        self.bytes += bytes.len() as u64;
        self.tail.extend_from_slice(bytes);
        let (body, sum) = self.tail.split_at(self.tail.len().saturating_sub(SHA256_OUTPUT_LEN));
        self.digest.update(body);
        self.tail = sum.to_vec();
    }

    /// Returns the snapshot if its sum is right.
    fn finish(self, path: &Path) -> Option<Snapshot> {
        let snapshot = Snapshot { path: path.into(), bytes: self.bytes, digest: hex::encode(&self.tail) };
        (self.digest.finish().as_ref() == self.tail).then_some(snapshot)
    }
}

impl Write for Checksum {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Snapshot {
    /// Reads the whole file. etcd's own `snapshot status` passes one with a flipped bit.
    pub fn verify(path: &Path) -> Result<Self> {
        let unreadable = |why: io::Error| Error::usage(ErrorId::File, format!("cannot read {}: {why}", path.display()));
        let damaged = |why: &str| Error::refused(ErrorId::BadSnapshot, format!("{} {why}", path.display()));
        // The file is read again for each host, which a pipe does not allow.
        if !path.metadata().map_err(unreadable)?.is_file() {
            return Err(unreadable(io::Error::other("it is not a regular file")));
        }
        let mut file = File::open(path).map_err(unreadable)?;
        let head = read_head(&mut file).map_err(unreadable)?;
        if !is_database(&head) {
            return Err(damaged("is not an etcd snapshot")
                .help("name a file from `quorate backup`, the backup timer or `etcdctl snapshot save`, uncompressed"));
        }
        let mut checksum = Checksum::new();
        checksum.update(&head);
        io::copy(&mut io::BufReader::with_capacity(1 << 20, file), &mut checksum).map_err(unreadable)?;
        let has_sum = has_room_for_sum(checksum.bytes);
        checksum.finish(path).ok_or_else(|| match has_sum {
            true => damaged("is damaged: it does not match its SHA-256").help("use another copy, or an older snapshot"),
            false => damaged("is truncated: it does not end in a SHA-256")
                .help("copy it again, or use an older snapshot; for a member's own db file, use --from-member"),
        })
    }

    /// Refuses to let a snapshot replace anything but an earlier snapshot or an empty file. Links are followed. The sum
    /// is not checked, so that a damaged snapshot is replaced too.
    pub fn require_replaceable(path: &Path) -> Result<()> {
        let in_the_way = |what: &str| {
            Err(Error::usage(ErrorId::FileExists, format!("{} exists, and is {what}", path.display()))
                .help("name another file, or move this one away"))
        };
        let cannot_write =
            |why: &dyn Display| Error::usage(ErrorId::File, format!("cannot write {}: {why}", path.display()));
        let bytes = match path.metadata() {
            Ok(existing) if existing.is_file() => existing.len(),
            Ok(_) => return Err(cannot_write(&"it is not a regular file").help("give the path of a regular file")),
            Err(_) if path.is_symlink() => return in_the_way("a symbolic link that leads nowhere"),
            // Nothing is there to lose. If the path cannot be written, creating the file says why.
            Err(_) => return Ok(()),
        };
        if bytes == 0 {
            return Ok(());
        }
        match File::open(path).and_then(|mut file| read_head(&mut file)) {
            Ok(head) if is_database(&head) && has_room_for_sum(bytes) => Ok(()),
            Ok(_) => in_the_way("not an etcd snapshot"),
            Err(why) => in_the_way(&format!("unreadable: {why}")),
        }
    }
}

fn read_head(file: &mut File) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    file.take((MAGIC_AT + MAGIC.len()) as u64).read_to_end(&mut head)?;
    Ok(head)
}

fn is_database(head: &[u8]) -> bool {
    head.get(MAGIC_AT..) == Some(&MAGIC)
}

/// A database is a whole number of pages, so the size tells a snapshot from a member's own db file.
fn has_room_for_sum(bytes: u64) -> bool {
    bytes % 512 == SHA256_OUTPUT_LEN as u64
}

impl Api {
    /// Saves and verifies a snapshot of this member. The file gets its name only if its sum is right.
    pub async fn save_snapshot(
        &self,
        mut file: PendingFile,
        stall_timeout: Duration,
        progress: impl Fn(u64, u64),
    ) -> Result<Snapshot> {
        let path = file.target().to_owned();
        let snapshot = self.write_snapshot(&mut file, &path, stall_timeout, progress).await?;
        tokio::task::block_in_place(|| file.commit())?;
        Ok(snapshot)
    }

    /// Writes a snapshot of this member to `out`, which is called `path`, and verifies it on the way. `progress` is
    /// called with the bytes received so far and their total.
    pub async fn write_snapshot(
        &self,
        out: &mut impl Write,
        path: &Path,
        stall_timeout: Duration,
        progress: impl Fn(u64, u64),
    ) -> Result<Snapshot> {
        let failed = |why: &dyn Display| {
            Error::failed(ErrorId::Snapshot, format!("cannot save a snapshot to {}: {why}", path.display()))
        };
        let request = async { Ok(self.client.maintenance_client().snapshot().await?) };
        let (mut stream, mut checksum) =
            (within(stall_timeout, request).await.map_err(|why| failed(&why))?, Checksum::new());
        while let Some(part) =
            within(stall_timeout, async { Ok(stream.message().await?) }).await.map_err(|why| failed(&why))?
        {
            out.write_all(part.blob()).map_err(|why| failed(&why))?;
            checksum.update(part.blob());
            progress(checksum.bytes, checksum.bytes.saturating_add(part.remaining_bytes()));
        }
        out.flush().map_err(|why| failed(&why))?;
        checksum.finish(path).ok_or_else(|| failed(&"what arrived does not match its SHA-256"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_database_without_a_sum_and_a_dangling_link_are_not_replaced() {
        let dir = tempfile::tempdir().unwrap();
        let (file, link) = (dir.path().join("db"), dir.path().join("link"));
        std::os::unix::fs::symlink(&file, &link).unwrap();
        let refusal = |path| Snapshot::require_replaceable(path).err().map(|error| error.id);
        assert_eq!((refusal(&file), refusal(&link)), (None, Some(ErrorId::FileExists)));
        let mut content = vec![0; 4096 + SHA256_OUTPUT_LEN];
        content[MAGIC_AT..][..4].copy_from_slice(&MAGIC);
        for (bytes, expected) in [(0, None), (4096, Some(ErrorId::FileExists)), (content.len(), None)] {
            std::fs::write(&file, &content[..bytes]).unwrap();
            assert_eq!((refusal(&file), refusal(&link)), (expected, expected), "{bytes}");
        }
    }

    #[test]
    fn only_a_whole_snapshot_passes() {
        let mut whole = vec![7; 3 << 20];
        whole[MAGIC_AT..][..4].copy_from_slice(&MAGIC);
        let sum = aws_lc_rs::digest::digest(&SHA256, &whole);
        whole.extend(sum.as_ref());
        let file = tempfile::NamedTempFile::new().unwrap();
        let verify = |content: &[u8]| {
            std::fs::write(&file, content).unwrap();
            Snapshot::verify(file.path()).map(|snapshot| snapshot.digest).map_err(|error| error.message)
        };
        assert_eq!(verify(&whole), Ok(hex::encode(sum)));
        assert!(verify(&whole[..whole.len() - 1]).unwrap_err().contains("truncated"));
        assert!(verify(&whole[..3 << 20]).unwrap_err().contains("truncated"));
        assert!(verify(b"").unwrap_err().contains("not an etcd snapshot"));
        whole[1 << 20] ^= 1;
        assert!(verify(&whole).unwrap_err().contains("damaged"));
    }
}
