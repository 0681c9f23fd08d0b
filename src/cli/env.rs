//! `quorate env`: the variables that point etcdctl at the cluster. It needs no network.

use super::Options;
use crate::{
    error::{Error, ErrorId, Result},
    etcd::etcdctl_env,
    report::Report,
    state::Record,
};

pub fn run(options: &Options, report: &Report) -> Result<()> {
    let keyring = options.keyring(&options.cluster(report)?);
    let folder = &keyring.folder;
    let record = Record::load(folder)?.filter(|record| record.cluster_id.is_some());
    let Some((record, _)) = record.zip(keyring.admin()?) else {
        let message = format!("{} holds no cluster with an admin certificate", folder.root().display());
        return Err(Error::usage(ErrorId::NoCluster, message)
            .help("run `quorate up`, or name the state folder with --state-dir"));
    };
    let [ca, cert, key] =
        ["pki/ca.crt", "pki/admin.crt", "pki/admin.key"].map(|file| folder.path(file).display().to_string());
    report.print(etcdctl_env(&record.endpoints(), &ca, &cert, &key)?);
    report.set("endpoints", record.endpoints());
    for (name, path) in [("cacert", ca), ("cert", cert), ("key", key)] {
        report.set(name, path);
    }
    Ok(())
}
