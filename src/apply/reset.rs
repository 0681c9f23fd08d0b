//! The steps of a reset. Data, snapshots and the user who owns them stay on a host; keys stay on the controller.

use super::Apply;
use crate::{
    error::Result,
    etcd::{Version, layout},
    host::HostName,
    state::Record,
};

impl Apply<'_> {
    pub(super) async fn uninstall(&self, host: &HostName) -> Result<()> {
        let etcd = self.machine(host)?.etcd;
        let mut change = self.retirement(host)?;
        // A mask is the administrator's, and so is an etcdutl beside a release that has none.
        let unit = Some(layout::UNIT_FILE).filter(|_| !etcd.unit.masked);
        let is_old = etcd.version.is_some_and(|version| version < Version::v3(5, 0));
        let programs = layout::PROGRAMS.into_iter().filter(|path| !(is_old && path.ends_with("etcdutl")));
        for path in unit.into_iter().chain(programs).chain([layout::CONFIG, layout::ENV]) {
            change.remove(path);
        }
        // The marker goes last: while it is there, a rerun knows that the rest is ours.
        change.reload_units().remove_if_empty(layout::PKI).remove(layout::MARKER).remove_if_empty(layout::FOLDER);
        self.observer.hang_up(host);
        self.send(host, change).await
    }

    /// The record goes last: until then `up` refuses, and never starts afresh under the old CAs.
    pub(super) fn forget(&self, record: Option<&Record>) -> Result<()> {
        let folder = &self.observer.keyring.folder;
        if let Some(aside) = folder.set_aside(&["handoff", "pki"])? {
            self.report.note(format!("the old CAs are now in {}", aside.display()));
        }
        record.map_or(Ok(()), |record| record.save(folder))
    }
}
