//! Where things are on a member.

use crate::pki::TrustDomain;

pub const UNIT: &str = "etcd.service";
pub const USER: &str = "etcd";

pub const BIN: &str = "/usr/local/bin";
pub const PROGRAMS: [&str; 3] = ["/usr/local/bin/etcd", "/usr/local/bin/etcdctl", "/usr/local/bin/etcdutl"];
pub const UNIT_FILE: &str = "/etc/systemd/system/etcd.service";
pub const FOLDER: &str = "/etc/etcd";
pub const PKI: &str = "/etc/etcd/pki";
pub const CONFIG: &str = "/etc/etcd/etcd.yaml";
pub const ENV: &str = "/etc/etcd/etcdctl.env";
pub const MARKER: &str = "/etc/etcd/quorate.json";
pub const RESTORE: &str = "/etc/etcd/restore.json";
pub const RESTORE_PROGRAM: &str = "/usr/local/bin/quorate-restore";

pub const BACKUP_TIMER: &str = "etcd-backup.timer";
pub const BACKUP_SERVICE: &str = "etcd-backup.service";
pub const BACKUP_SCRIPT: &str = "/etc/etcd/quorate-backup.sh";
pub const BACKUP_SERVICE_FILE: &str = "/etc/systemd/system/etcd-backup.service";
pub const BACKUP_TIMER_FILE: &str = "/etc/systemd/system/etcd-backup.timer";
pub const BACKUP_FILES: [&str; 3] = [BACKUP_SCRIPT, BACKUP_SERVICE_FILE, BACKUP_TIMER_FILE];

/// etcd's data, within its data folder.
pub fn data(data_dir: &str) -> String {
    format!("{data_dir}/member")
}

/// Where a restore builds the new data. It is in the data folder, from where a rename moves it into place.
pub fn staging(data_dir: &str) -> String {
    format!("{data_dir}/quorate-restore")
}

/// While this file exists, the unit may start without data. It is in the data folder so that it is lost with it.
pub fn permit(data_dir: &str) -> String {
    format!("{data_dir}/may-start-empty")
}

/// The CAs that the member trusts in this domain.
pub fn ca(domain: TrustDomain) -> &'static str {
    domain.pick("/etc/etcd/pki/ca.crt", "/etc/etcd/pki/peer-ca.crt")
}

pub fn cert(domain: TrustDomain) -> &'static str {
    domain.pick("/etc/etcd/pki/server.crt", "/etc/etcd/pki/peer.crt")
}

pub fn key(domain: TrustDomain) -> &'static str {
    domain.pick("/etc/etcd/pki/server.key", "/etc/etcd/pki/peer.key")
}

pub fn pki_files() -> impl Iterator<Item = &'static str> {
    TrustDomain::BOTH.into_iter().flat_map(|domain| [ca(domain), cert(domain), key(domain)])
}

/// The files whose replacement can keep a member from working, and which are therefore kept until it does.
pub fn revertible() -> impl Iterator<Item = &'static str> {
    [CONFIG, UNIT_FILE].into_iter().chain(PROGRAMS).chain(pki_files())
}
