//! Where things are on a member.

use crate::{host::BinDir, pki::TrustDomain};

pub const UNIT: &str = "etcd.service";
pub const USER: &str = "etcd";

pub const PROGRAMS: [&str; 3] = ["etcd", "etcdctl", "etcdutl"];
/// The SHA-256 of the etcd that quorate has installed, as `sha256sum` prints it.
pub const ETCD_CHECKSUM: &str = "/etc/etcd/etcd.sha256";
pub const UNIT_FILE: &str = "/etc/systemd/system/etcd.service";
pub const FOLDER: &str = "/etc/etcd";
pub const PKI: &str = "/etc/etcd/pki";
pub const CONFIG: &str = "/etc/etcd/etcd.yaml";
pub const ENV: &str = "/etc/etcd/etcdctl.env";
/// The certificate with which root uses etcdctl on a member. The server certificate must have no rights, because etcd's
/// JSON gateway lends its name to every request that brings no name of its own.
pub const ETCDCTL_CERT: &str = "/etc/etcd/pki/etcdctl.crt";
pub const ETCDCTL_KEY: &str = "/etc/etcd/pki/etcdctl.key";
pub const MARKER: &str = "/etc/etcd/quorate.json";
pub const RESTORE: &str = "/etc/etcd/restore.json";
pub const ADOPTION: &str = "/etc/etcd/adoption.json";
/// This folder has a copy of the files with which an adopted member ran before, each under its full path.
pub const BEFORE_ADOPTION: &str = "/etc/etcd/before-quorate";
pub const HISTORY_FOLDER: &str = "/var/log/quorate";
pub const HISTORY: &str = "/var/log/quorate/history.json";
/// The names under which a host has a program of another version for a short time.
pub const TRIAL_PROGRAM: &str = "quorate-trial";
pub const RESTORE_PROGRAM: &str = "quorate-restore";

pub const BACKUP_TIMER: &str = "etcd-backup.timer";
pub const BACKUP_SERVICE: &str = "etcd-backup.service";
pub const BACKUP_SCRIPT: &str = "/etc/etcd/quorate-backup.sh";
pub const BACKUP_SERVICE_FILE: &str = "/etc/systemd/system/etcd-backup.service";
pub const BACKUP_TIMER_FILE: &str = "/etc/systemd/system/etcd-backup.timer";
pub const BACKUP_FILES: [&str; 3] = [BACKUP_SCRIPT, BACKUP_SERVICE_FILE, BACKUP_TIMER_FILE];

/// Returns the folder with etcd's raft log and database.
pub fn data(data_dir: &str) -> String {
    format!("{data_dir}/member")
}

pub fn database(data_dir: &str) -> String {
    format!("{}/snap/db", data(data_dir))
}

/// Returns the folder in which a restore builds the new data. It lies in the data folder, so that a rename can move the
/// data into place.
pub fn staging(data_dir: &str) -> String {
    format!("{data_dir}/quorate-restore")
}

/// Returns the path of the file that permits the unit to start without data. The file lies in the data folder, so that
/// it is lost together with the data.
pub fn start_permit(data_dir: &str) -> String {
    format!("{data_dir}/may-start-empty")
}

/// Returns the path of the CAs that the member trusts in this domain.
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
    TrustDomain::BOTH
        .into_iter()
        .flat_map(|domain| [ca(domain), cert(domain), key(domain)])
        .chain([ETCDCTL_CERT, ETCDCTL_KEY])
}

/// Returns the files whose replacement can break a member. Their old versions are kept until the member works again.
pub fn revertible(bin_dir: &BinDir) -> impl Iterator<Item = String> {
    revertible_configs().map(str::to_owned).chain(PROGRAMS.map(|program| bin_dir.join(program)))
}

/// Returns those of the `revertible` files that are not programs.
pub fn revertible_configs() -> impl Iterator<Item = &'static str> {
    [CONFIG, UNIT_FILE, ETCD_CHECKSUM].into_iter().chain(pki_files())
}
