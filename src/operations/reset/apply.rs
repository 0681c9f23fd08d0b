//! Performs the steps of a reset. Data, snapshots and the user who owns them stay on a host, and the keys stay on the
//! controller.

use async_trait::async_trait;

use super::ResetStep;
use crate::{
    apply::{Apply, Perform},
    error::Result,
    etcd::layout,
    history,
    host::HostName,
    kubernetes, members,
    state::Record,
};

#[async_trait(?Send)]
impl Perform for ResetStep {
    async fn perform(&self, apply: &Apply<'_>) -> Result<()> {
        match self {
            Self::Uninstall { host } => uninstall(apply, host).await,
            Self::ForgetCluster(record) => forget_cluster(apply, record.as_ref()),
            Self::ForgetLost { record, .. } => record.save(&apply.observer.keyring.folder),
        }
    }
}

async fn uninstall(apply: &Apply<'_>, host: &HostName) -> Result<()> {
    let machine = apply.machine(host)?;
    let (etcd, mut change) = (&machine.etcd, members::retirement(&machine)?);
    // A masked unit is the administrator's doing, and so is an etcdutl beside a release that has none.
    let unit = Some(layout::UNIT_FILE).filter(|_| !etcd.unit.masked);
    let has_no_etcdutl = etcd.version.is_some_and(|version| !version.has_etcdutl());
    let programs = layout::PROGRAMS.into_iter().filter(|program| !(has_no_etcdutl && *program == "etcdutl"));
    for program in programs.chain([layout::TRIAL_PROGRAM]) {
        change.remove(&machine.facts.bin_dir.join(program));
    }
    for path in unit.into_iter().chain([layout::ETCD_CHECKSUM, layout::CONFIG, layout::ENV]) {
        change.remove(path);
    }
    // The marker goes last: while it is there, another run knows that the rest is quorate's.
    change.reload_units().remove_if_empty(layout::PKI).remove(layout::MARKER).remove_if_empty(layout::FOLDER);
    change.forget_bin_dir();
    apply.observer.disconnect_etcd(host);
    apply.send(host, change).await
}

/// The record is saved last. Until then `up` refuses, so it never starts a new cluster under the old CAs.
fn forget_cluster(apply: &Apply<'_>, record: Option<&Record>) -> Result<()> {
    let folder = &apply.observer.keyring.folder;
    if let Some(aside) = folder.set_aside(&[kubernetes::STATE_FOLDER, "handoff", history::FILE, "pki"])? {
        apply.report.note(format!("the old CAs are now in {}", aside.display()));
    }
    record.map_or(Ok(()), |record| record.save(folder))
}
