//! Gets public files, which are programs and archives of images, onto hosts with as little upload as possible.
//!
//! Each file ends up in the host's `Spool`. A host that has the file already copies it there. Otherwise the first host
//! that needs the file gets an upload, and each later one fetches it from a host that holds it. Secrets and snapshots
//! never come this way.

mod download;
mod shared_file;
mod spool;
mod tunnels;
mod upload;

use std::{
    cell::RefCell,
    collections::BTreeMap,
    path::{Path, PathBuf},
    rc::Rc,
};

pub use download::probe_from_host;
use futures::future::{join_all, try_join_all};
use shared_file::SharedFile;
use spool::Spool;
use tokio::sync::{Mutex, OnceCell, Semaphore, SetOnce};

use crate::{
    artifact::{Download, Origin},
    error::Result,
    host::HostName,
    observe::Observer,
    report::Report,
};

/// More uploads at once would only share the same uplink, and take memory.
const UPLOADS_AT_ONCE: usize = 4;

/// A file that a host needs, and a path at which the host may have that very file already.
pub type Wanted<'a> = (&'a Origin, Option<&'a str>);

pub struct Transfers<'a> {
    observer: &'a Observer<'a>,
    report: &'a Report,
    spools: RefCell<BTreeMap<HostName, Rc<Spool>>>,
    files: RefCell<BTreeMap<PathBuf, Rc<OnceCell<Rc<SharedFile>>>>>,
    uploads: Semaphore,
    /// The downloads that each host is going to need.
    expected: RefCell<BTreeMap<HostName, Vec<Download>>>,
    /// What the server lists as the SHA-256 of each download, by the download's cache key.
    listed_sums: Mutex<BTreeMap<String, Option<String>>>,
}

impl<'a> Transfers<'a> {
    pub fn new(observer: &'a Observer<'a>, report: &'a Report) -> Self {
        let (spools, files, expected, listed_sums) = Default::default();
        Self { observer, report, spools, files, uploads: Semaphore::new(UPLOADS_AT_ONCE), expected, listed_sums }
    }

    /// Notes downloads for `download_expected`.
    pub fn expect(&self, host: &HostName, downloads: impl IntoIterator<Item = Download>) {
        self.expected.borrow_mut().entry(host.clone()).or_default().extend(downloads);
    }

    /// Has all hosts make their downloads now, so that one that fails stops a plan before its first step.
    pub async fn download_expected(&self) -> Result<()> {
        let on_host = async |(host, downloads): (HostName, Vec<Download>)| {
            let spool = self.spool(&host)?;
            let _turn = spool.turn.lock().await;
            for download in &downloads {
                self.download(&spool, download).await?;
            }
            Ok(())
        };
        join_all(self.expected.take().into_iter().map(on_host)).await.into_iter().collect()
    }

    /// Gets the `wanted` files onto the host, and returns their paths there. Rather than wait for the upload to another
    /// host, a far host takes the upload of a file that it needs `later`.
    pub async fn deliver(&self, host: &HostName, wanted: &[Wanted<'_>], later: &[Wanted<'_>]) -> Result<Vec<String>> {
        let spool = self.spool(host)?;
        let _turn = spool.turn.lock().await;
        let is_far = spool.host.session.is_far();
        // To a near host, an upload for later would only slow the one that is awaited.
        let later = if is_far { later } else { &[] };
        let (files, later) = futures::try_join!(self.local_files(wanted), self.local_files(later))?;
        let all = [files.as_slice(), &later].concat();
        // The host that asks first gets the first upload, even if another host's spool opens sooner.
        let claim = files.first().and_then(|(file, _)| Some((file, file.first_upload.try_lock().ok()?)));
        spool.take_own_copies(&all).await?;
        if let Some((file, _claim)) = claim.filter(|(file, _)| !spool.has(file) && !file.has_holder()) {
            self.upload(&spool, file).await?;
        }
        // A host first takes the files that no other is getting, so that several connections carry the uploads.
        for (file, _) in &all {
            let must_wait = files.iter().any(|(wanted, _)| !spool.has(wanted) && !wanted.has_holder());
            if must_wait && !file.has_holder() && file.first_upload.try_lock().is_ok() {
                self.share(&spool, file).await?;
            }
        }
        // A far host gets the requests for all its fetches in one round trip.
        let held = files.iter().filter(|(file, _)| is_far && file.has_holder());
        try_join_all(held.map(|(file, _)| self.share(&spool, file))).await?;
        let mut paths = Vec::new();
        for (origin, _) in wanted {
            paths.push(match origin {
                Origin::File(path) => self.share(&spool, &*self.file(path).await?).await?,
                Origin::Download(download, program) => {
                    format!("{}/{program}", self.download(&spool, download).await?)
                }
            });
        }
        Ok(paths)
    }

    /// Uploads those of the `wanted` files that no other host has or is getting, before any step asks for them. The spool
    /// opens at once, and nothing is sent before `may_send` is set. Others need the host's shell meanwhile, so a link that
    /// is slow or has no tunnels gets only the sample that measures it.
    pub async fn upload_ahead(&self, host: &HostName, wanted: &[Wanted<'_>], may_send: &SetOnce<()>) -> Result<()> {
        let spool = self.spool(host)?;
        let turn = spool.turn.lock().await;
        let files = self.local_files(wanted).await?;
        let claims = Vec::from_iter(files.iter().filter_map(|(it, _)| Some((it, it.first_upload.try_lock().ok()?))));
        spool.take_own_copies(&files).await?;
        drop(turn);
        may_send.wait().await;
        for (file, _claim) in claims {
            if !spool.has(file) && !file.has_holder() && upload::through_tunnels(&spool, file, self.report).await? {
                spool.add(file);
            }
        }
        Ok(())
    }

    /// Returns true if preflight tests the listeners' port, so that no spool may be open during preflight.
    pub fn is_port_probed(&self) -> bool {
        self.observer.cluster.preflight.flows.iter().any(|flow| flow.port == spool::PORT)
    }

    /// Returns the SHA-256 of a file that `deliver` has put on the host.
    pub async fn checksum(&self, host: &HostName, origin: &Origin) -> Result<String> {
        match origin {
            Origin::File(path) => Ok(self.file(path).await?.sum.clone()),
            Origin::Download(download, program) => {
                let spool = self.spool(host)?;
                let _turn = spool.turn.lock().await;
                let folder = self.download(&spool, download).await?;
                spool.checksum(&format!("{folder}/{program}")).await
            }
        }
    }

    /// Ends every listener and removes every spool. A host that this misses does both when its session ends.
    pub async fn close(&self) {
        join_all(self.spools.take().into_values().map(async |spool| spool.close().await)).await;
    }

    async fn share(&self, spool: &Spool, file: &SharedFile) -> Result<String> {
        if spool.has(file) {
            return Ok(spool.path_of(file));
        }
        // Until a host holds the file, the others wait here for the one that is getting it. That may be this host.
        let first = Some(file.first_upload.lock().await).filter(|_| !file.has_holder());
        if !spool.has(file) && (first.is_some() || !self.fetch_from_holder(spool, file).await) {
            self.upload(spool, file).await?;
        }
        Ok(spool.path_of(file))
    }

    async fn upload(&self, spool: &Spool, file: &SharedFile) -> Result<()> {
        let _permit = self.uploads.acquire().await;
        upload::upload(spool, file, self.report).await.map(|()| spool.add(file))
    }

    /// Returns false if the host needs an upload of its own. One failure is enough, because each costs seconds.
    async fn fetch_from_holder(&self, spool: &Spool, file: &SharedFile) -> bool {
        if !spool.is_cut_off.get() {
            let fetched = file.with_holder(async |holder| spool.fetch(file, holder, self.report).await).await;
            if let Err(error) = fetched.map(|()| spool.add(file)) {
                self.report.debug(format!("{}; this host gets its own uploads", error.headline()));
                spool.is_cut_off.set(true);
            }
        }
        !spool.is_cut_off.get()
    }

    async fn file(&self, path: &Path) -> Result<Rc<SharedFile>> {
        let file = self.files.borrow_mut().entry(path.into()).or_default().clone();
        file.get_or_try_init(async || SharedFile::read(path).await.map(Rc::new)).await.cloned()
    }

    /// Reads the controller's files among `wanted`.
    async fn local_files<'w>(&self, wanted: &[Wanted<'w>]) -> Result<Vec<(Rc<SharedFile>, Option<&'w str>)>> {
        let reads = wanted.iter().filter_map(|(origin, copy)| match origin {
            Origin::File(path) => Some(async move { self.file(path).await.map(|file| (file, *copy)) }),
            Origin::Download(..) => None,
        });
        try_join_all(reads).await
    }

    fn spool(&self, host: &HostName) -> Result<Rc<Spool>> {
        if let Some(spool) = self.spools.borrow().get(host) {
            return Ok(spool.clone());
        }
        let fleet = &self.observer.fleet;
        let ip = self.observer.peek(|last| Some(last.machine(host)?.addressing.as_ref()?.ip));
        let etcd = &self.observer.cluster.etcd;
        let is_port_free =
            ![Some(etcd.client_port), Some(etcd.peer_port), etcd.metrics_port].contains(&Some(spool::PORT));
        let spool = Spool::new(
            fleet.host(host)?.clone(),
            &self.observer.bin_dir(host),
            ip.filter(|_| fleet.connected().count() > 1),
            is_port_free,
        )?;
        Ok(self.spools.borrow_mut().entry(host.clone()).or_insert(Rc::new(spool)).clone())
    }
}
