//! Where things are on a member.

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

/// One of etcd's two ports. Each has its own CA, so that a certificate opens only its own door.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Door {
    Client,
    Peer,
}

impl Door {
    pub const BOTH: [Self; 2] = [Self::Client, Self::Peer];

    pub fn ca(self) -> &'static str {
        self.pick("/etc/etcd/pki/ca.crt", "/etc/etcd/pki/peer-ca.crt")
    }

    pub fn cert(self) -> &'static str {
        self.pick("/etc/etcd/pki/server.crt", "/etc/etcd/pki/peer.crt")
    }

    pub fn key(self) -> &'static str {
        self.pick("/etc/etcd/pki/server.key", "/etc/etcd/pki/peer.key")
    }

    /// What the member's certificate for this door is called.
    pub fn leaf_name(self) -> &'static str {
        self.pick("server", "peer")
    }

    pub fn pick<T>(self, client: T, peer: T) -> T {
        match self {
            Self::Client => client,
            Self::Peer => peer,
        }
    }
}

/// One value for each door.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Doors<T> {
    pub client: T,
    pub peer: T,
}

impl<T> Doors<T> {
    pub fn from_fn(mut value: impl FnMut(Door) -> T) -> Self {
        Self { client: value(Door::Client), peer: value(Door::Peer) }
    }

    pub fn get(&self, door: Door) -> &T {
        door.pick(&self.client, &self.peer)
    }

    pub fn get_mut(&mut self, door: Door) -> &mut T {
        door.pick(&mut self.client, &mut self.peer)
    }
}

pub fn pki_files() -> impl Iterator<Item = &'static str> {
    Door::BOTH.into_iter().flat_map(|door| [door.ca(), door.cert(), door.key()])
}

/// The files whose replacement can keep a member from working, and which are therefore kept until it does.
pub fn revertible() -> impl Iterator<Item = &'static str> {
    [CONFIG, UNIT_FILE].into_iter().chain(PROGRAMS).chain(pki_files())
}
