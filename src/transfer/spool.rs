//! A host's folder of public files for one run, with one listener for uploads and one for other hosts.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, Ipv4Addr, SocketAddr},
    rc::Rc,
    time::Duration,
};

use tokio::sync::Mutex;

use super::{
    shared_file::{Holder, SharedFile},
    upload::Link,
};
use crate::{
    error::Result,
    host::{BinDir, Host, with_sha256},
    random,
    report::{Event, Report},
    ssh::Script,
};

/// The TCP port of the listeners. It is fixed, so that a firewall can allow it.
pub const PORT: u16 = 2390;
pub const UPLOAD_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), PORT);
/// `fetch.sh` gives up on a link that is slower than this, so no fetch takes longer than at this rate.
const LEAST_BYTES_PER_SECOND: u64 = 1 << 20;
const SLACK: Duration = Duration::from_secs(120);

pub struct Spool {
    pub host: Host,
    /// This folder is in the host's `BinDir`, so that a hard link can install a program from it.
    pub folder: String,
    /// Whoever opens the spool or gets files for a step holds this. An upload in the background runs without it.
    pub turn: Mutex<()>,
    ip: Option<IpAddr>,
    may_listen: Cell<bool>,
    is_open: Cell<bool>,
    /// The SHA-256 of each file in the folder, which is also the file's name.
    sums: RefCell<BTreeSet<String>>,
    /// Each SHA-256 that has been looked for among the host's own files, with the path that was tried.
    sought: RefCell<BTreeSet<(String, String)>>,
    /// The folder of the programs of each download that the host has made, by the download's cache key.
    pub downloads: RefCell<BTreeMap<String, String>>,
    /// True if a fetch from another host has failed.
    pub is_cut_off: Cell<bool>,
    pub link: Link,
}

impl Spool {
    /// Without an `ip`, the host serves no other. Nothing happens on the host before the first file.
    pub fn new(host: Host, bin_dir: &BinDir, ip: Option<IpAddr>, may_listen: bool) -> Result<Self> {
        let folder = bin_dir.join(&format!(".quorate-{}", random::hex::<8>()?));
        let (turn, is_open, sums, sought, downloads, is_cut_off, link) = Default::default();
        Ok(Self {
            host,
            folder,
            turn,
            ip,
            may_listen: may_listen.into(),
            is_open,
            sums,
            sought,
            downloads,
            is_cut_off,
            link,
        })
    }

    /// Returns where other hosts can fetch the spool's files.
    fn address(&self) -> Option<SocketAddr> {
        self.ip.filter(|_| self.may_listen.get()).map(|ip| SocketAddr::new(ip, PORT))
    }

    pub fn has(&self, file: &SharedFile) -> bool {
        self.sums.borrow().contains(&file.sum)
    }

    pub fn path_of(&self, file: &SharedFile) -> String {
        format!("{}/{}", self.folder, file.sum)
    }

    /// Notes that the file has arrived, and offers it to other hosts.
    pub fn add(&self, file: &SharedFile) {
        self.sums.borrow_mut().insert(file.sum.clone());
        self.address()
            .into_iter()
            .for_each(|address| file.add_holder(Holder { host: self.host.name.clone(), address }));
    }

    /// Opens the spool if need be, and copies each file into it that the host has at the path beside the file.
    pub async fn take_own_copies(&self, files: &[(Rc<SharedFile>, Option<&str>)]) -> Result<()> {
        let mut candidates: Vec<_> = files.iter().filter_map(|(file, path)| Some((file, (*path)?))).collect();
        candidates.retain(|(file, path)| {
            !self.has(file) && self.sought.borrow_mut().insert((file.sum.clone(), (*path).into()))
        });
        if self.is_open.get() && candidates.is_empty() {
            return Ok(());
        }
        // A host that downloads for itself has nothing to pass on.
        if !self.is_open.replace(true) && files.is_empty() {
            self.may_listen.set(false);
        }
        let addresses = [self.address(), self.may_listen.get().then_some(UPLOAD_ADDRESS)];
        let script = Script::new("make a folder for new programs", with_sha256(include_str!("open.sh")))
            .arg(&self.folder)
            .args(addresses.map(|address| address.map(|address| address.to_string()).unwrap_or_default()))
            .args(
                candidates.iter().flat_map(|(file, path)| [file.sum.clone(), file.bytes.to_string(), (*path).into()]),
            );
        // After a failure, the next caller runs the script again.
        let output = self.host.run(script.timeout(SLACK)).await.inspect_err(|_| self.sought.borrow_mut().clear())?;
        self.link.lacks_gzip.update(|lacks| lacks || output.lines().any(|line| line == "no-gzip"));
        if let Some(key) = output.lines().find_map(|line| line.strip_prefix("key ")) {
            self.link.key.replace(Some(key.into()));
        }
        for (file, _) in candidates.into_iter().filter(|(file, _)| output.lines().any(|line| line == file.sum)) {
            self.add(file);
        }
        Ok(())
    }

    /// Fetches the file from another host, and holds it to the controller's checksum.
    pub async fn fetch(&self, file: &SharedFile, holder: &Holder, report: &Report) -> Result<()> {
        report.event(
            Some(self.host.name.as_str()),
            Event::Progressed,
            format!("fetching {} from {}", file.name(), holder.host),
        );
        // A fetch overwrites the start of the file.
        self.link.take_sample_of(file);
        let script = Script::new("fetch a file from another host", with_sha256(include_str!("fetch.sh")))
            .args([self.path_of(file), file.sum.clone(), file.bytes.to_string()])
            .args([holder.address.ip().to_string(), holder.address.port().to_string()]);
        self.host.run(script.timeout(SLACK + Duration::from_secs(file.bytes / LEAST_BYTES_PER_SECOND))).await.map(drop)
    }

    pub async fn checksum(&self, path: &str) -> Result<String> {
        self.host.checksum(path, SLACK).await
    }

    pub async fn close(&self) {
        const CLOSE: &str = r#"read -r group <"$1/group" && kill -KILL "-$group"; rm -rf -- "$1""#;
        if self.is_open.get() {
            let script =
                Script::new("remove the folder for new programs", format!("set +e; {CLOSE}")).arg(&self.folder);
            let _ = self.host.run(script).await;
        }
    }
}
