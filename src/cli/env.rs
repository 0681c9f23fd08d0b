//! `quorate env`: the variables that point etcdctl at the cluster. It needs no network.

use super::Options;
use crate::{
    error::{Error, ErrorId, Result},
    etcd::etcdctl_env,
    report::Report,
    state::{Keyring, Record},
};

pub fn run(options: &Options, report: &Report) -> Result<()> {
    let keyring = options.keyring(&options.cluster(report)?);
    let [ca, cert, key] = admin_files(&keyring)?;
    let endpoints = Record::load(&keyring.folder)?.map(|record| record.endpoints()).unwrap_or_default();
    report.print_verbatim(etcdctl_env(&endpoints, &ca, &cert, &key)?);
    report.set("endpoints", endpoints);
    for (name, path) in [("cacert", ca), ("cert", cert), ("key", key)] {
        report.set(name, path);
    }
    Ok(())
}

/// Returns the paths of the trusted CAs, of the admin certificate and of its key.
pub fn admin_files(keyring: &Keyring) -> Result<[String; 3]> {
    let folder = &keyring.folder;
    if Record::load(folder)?.is_none_or(|record| record.cluster_id.is_none()) || keyring.admin()?.is_none() {
        let message = format!("{} holds no cluster with an admin certificate", folder.root().display());
        return Err(Error::usage(ErrorId::NoCluster, message)
            .help("run `quorate up`, or name the state folder with --state-dir"));
    }
    Ok(["pki/ca.crt", "pki/admin.crt", "pki/admin.key"].map(|file| folder.path(file).display().to_string()))
}
