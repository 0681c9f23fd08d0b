//! A file on the controller, and the hosts from which others can fetch it.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    fs::File,
    io,
    net::SocketAddr,
    path::{Path, PathBuf},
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
            Ok((file.metadata()?.len(), checksum::sha256(file, |_| Ok(()))?))
        };
        let (bytes, sum) = spawn_blocking(measure)
            .await
            .map_err(io::Error::other)
            .flatten()
            .map_err(|error| unreadable(path, &error))?;
        let (first_upload, has_holder, free_holders) = Default::default();
        Ok(Self { path: path.into(), bytes, sum, first_upload, has_holder, free_holders, free: Semaphore::new(0) })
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

pub fn unreadable(path: &Path, error: &io::Error) -> Error {
    Error::failed(ErrorId::Io, format!("cannot read {}: {error}", path.display()))
}
