//! A file on the controller, and the hosts from which others can fetch it.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    fs::File,
    io,
    net::SocketAddr,
    ops::Range,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use tokio::{
    sync::{Mutex, Semaphore},
    task::spawn_blocking,
};

use crate::{
    artifact::checksum,
    error::{Error, ErrorId, Result},
    host::HostName,
};

/// A holder serves this many hosts at once. Each of those then holds the file too, so the time to reach all hosts grows
/// with the logarithm of their number.
const FETCHES_PER_HOLDER: usize = 2;

pub struct SharedFile {
    pub path: PathBuf,
    pub bytes: u64,
    /// The SHA-256 in hex.
    pub sum: String,
    /// When the file was last written before its SHA-256 was computed.
    modified: SystemTime,
    pub first_upload: Mutex<()>,
    has_holder: Cell<bool>,
    /// Each holder is in this queue once for each further host that it may serve now.
    free_holders: RefCell<VecDeque<Holder>>,
    /// This has one permit for each entry of that queue.
    free: Semaphore,
}

#[derive(Clone)]
pub struct Holder {
    pub host: HostName,
    pub address: SocketAddr,
}

impl SharedFile {
    pub async fn read(path: &Path) -> Result<Self> {
        let owned = path.to_owned();
        let measure = move || -> io::Result<_> {
            let file = File::open(owned)?;
            let metadata = file.metadata()?;
            Ok((metadata.len(), metadata.modified()?, checksum::sha256(file, |_| Ok(()))?))
        };
        let (bytes, modified, sum) = blocking(path, measure).await?;
        let (first_upload, has_holder, free_holders) = Default::default();
        Ok(Self {
            path: path.into(),
            bytes,
            sum,
            modified,
            first_upload,
            has_holder,
            free_holders,
            free: Semaphore::new(0),
        })
    }

    pub async fn read_part(&self, part: Range<u64>) -> Result<Vec<u8>> {
        let path = self.path.clone();
        blocking(&self.path, move || {
            let mut bytes = vec![0; usize::try_from(part.end - part.start).map_err(io::Error::other)?];
            File::open(path)?.read_exact_at(&mut bytes, part.start).map(|()| bytes)
        })
        .await
    }

    /// Fails if the file may no longer have its SHA-256, as when it is still being copied to the controller.
    pub fn require_unchanged(&self) -> Result<()> {
        let now = self.path.metadata().and_then(|metadata| Ok((metadata.len(), metadata.modified()?)));
        now.is_ok_and(|now| now == (self.bytes, self.modified)).then_some(()).ok_or_else(|| self.changed())
    }

    pub fn changed(&self) -> Error {
        Error::failed(ErrorId::Io, format!("{} has changed while it was uploaded", self.path.display()))
            .help("run the same command again")
    }

    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn has_holder(&self) -> bool {
        self.has_holder.get()
    }

    pub fn add_holder(&self, holder: Holder) {
        self.has_holder.set(true);
        self.free_holders.borrow_mut().extend(std::iter::repeat_n(holder, FETCHES_PER_HOLDER));
        self.free.add_permits(FETCHES_PER_HOLDER);
    }

    /// Waits until a holder is free, and keeps it busy during `fetch`.
    pub async fn with_holder(&self, fetch: impl AsyncFnOnce(&Holder) -> Result<()>) -> Result<()> {
        let _permit = self.free.acquire().await;
        let holder = self.free_holders.borrow_mut().pop_front();
        let holder = holder.ok_or_else(|| Error::failed(ErrorId::Bug, format!("no host holds {}", self.name())))?;
        let fetched = fetch(&holder).await;
        self.free_holders.borrow_mut().push_back(holder);
        fetched
    }
}

/// Runs `work`, which reads the file at `path`, on a thread of its own.
pub async fn blocking<T: Send + 'static>(
    path: &Path,
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let done = spawn_blocking(work).await.map_err(io::Error::other).flatten();
    done.map_err(|error| Error::failed(ErrorId::Io, format!("cannot read {}: {error}", path.display())))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test]
    async fn a_file_that_is_rewritten_or_removed_counts_as_changed_even_with_the_same_size() {
        let local = tempfile::NamedTempFile::new().unwrap();
        local.as_file().write_all_at(b"old", 0).unwrap();
        local.as_file().set_modified(SystemTime::now() - Duration::from_secs(1)).unwrap();
        let file = SharedFile::read(local.path()).await.unwrap();
        assert!(file.require_unchanged().is_ok());

        local.as_file().write_all_at(b"new", 0).unwrap();
        assert_eq!(file.require_unchanged().unwrap_err().id, ErrorId::Io);
        drop(local);
        assert!(file.require_unchanged().is_err());
    }
}
