//! The other tools that install etcd, and the files that show them to be on a host.

use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Installer {
    Kubespray,
    Etcdadm,
    #[strum(to_string = "a package")]
    Package,
}

impl Installer {
    /// Adoption reads nothing from these files. They only give the installer's name, and show that it can run again.
    pub const TRACES: [(Self, &str); 6] = [
        (Self::Kubespray, "/etc/etcd.env"),
        (Self::Etcdadm, "/etc/etcd/etcd.env"),
        (Self::Package, "/usr/lib/systemd/system/etcd.service"),
        (Self::Package, "/lib/systemd/system/etcd.service"),
        (Self::Package, "/var/lib/dpkg/info/etcd-server.postrm"),
        (Self::Package, "/var/lib/dpkg/info/etcd.postrm"),
    ];
}
