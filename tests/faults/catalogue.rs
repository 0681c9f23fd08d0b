//! The faults of one member.

use super::{Fault, Kind};
use crate::certs::shorten;
use crate::lab::{Lab, Run, eventually};

pub const ALL: [&Fault; 31] = [
    &DAMAGED_DATABASE,
    &DAMAGED_LOG,
    &LOST_DATA,
    &DELETED_DATABASE,
    &BAD_CONFIG,
    &WRONG_DATA_DIR,
    &DELETED_CONFIG_FOLDER,
    &NO_MEMORY,
    &NO_SPACE,
    &NO_INODES,
    &NOT_MOUNTED,
    &NOT_MOUNTED_OVER_A_COPY,
    &NOT_MOUNTED_BEHIND_A_LINK,
    &READ_ONLY,
    &HUNG,
    &CRASH_LOOP,
    &STOPPED,
    &MASKED,
    &TAKEN_PORT,
    &WRONG_OWNERS,
    &WRONG_OWNER_OF_DATABASE,
    &EXPIRED_CERTIFICATE,
    &EXPIRING_CERTIFICATE,
    &FIREWALL,
    &WRONG_NAME,
    &SMALL_MTU,
    &REFUSED_LOGIN,
    &REFUSED_SUDO,
    &BROKEN_TOOL,
    &POWER_CUT,
    &ADDRESS_GONE,
];

/// The faults that are also inflicted on a majority, which loses the quorum.
pub const OF_A_MAJORITY: [&Fault; 5] = [&DAMAGED_DATABASE, &BAD_CONFIG, &HUNG, &STOPPED, &POWER_CUT];

const fn fault(name: &'static str, id: &'static str, kind: Kind, inflict: super::Action) -> Fault {
    Fault { name, id, kind, inflict, remedy: |_, _| (), tear_down: |_, _| () }
}

impl Fault {
    const fn with_remedy(self, remedy: super::Action) -> Self {
        Self { remedy, ..self }
    }

    const fn with_tear_down(self, tear_down: super::Action) -> Self {
        Self { tear_down, ..self }
    }
}

pub const DAMAGED_DATABASE: Fault = fault("a damaged database", "corrupt", Kind::DataLoss, |lab, host| {
    while_stopped(lab, host, "dd if=/dev/zero of=/var/lib/etcd/member/snap/db bs=8192 count=1 conv=notrunc");
});

pub const DAMAGED_LOG: Fault = fault("a damaged log", "corrupt", Kind::DataLoss, |lab, host| {
    // The first records of a log are its checksum and the member's ids, whatever has been written since.
    let script =
        "for log in /var/lib/etcd/member/wal/*.wal; do printf damage | dd of=$log bs=1 seek=40 conv=notrunc; done";
    while_stopped(lab, host, script);
});

pub const LOST_DATA: Fault = fault("lost data", "lost-data", Kind::DataLoss, |lab, host| {
    while_stopped(lab, host, "rm -r /var/lib/etcd/member");
});

pub const DELETED_DATABASE: Fault = fault("a database deleted under etcd", "lost-data", Kind::DataLoss, |lab, host| {
    lab.sh(host, "rm /var/lib/etcd/member/snap/db");
});

pub const WRONG_DATA_DIR: Fault = fault("a mistyped data folder", "exited", Kind::Outage, |lab, host| {
    while_stopped(lab, host, "sed -i s,/var/lib/etcd,/var/lib/ectd, /etc/etcd/etcd.yaml");
});

pub const DELETED_CONFIG_FOLDER: Fault = fault("a deleted /etc/etcd", "certificate", Kind::Outage, |lab, host| {
    lab.sh(host, "rm -r /etc/etcd");
});

pub const BAD_CONFIG: Fault = fault("a bad config", "config", Kind::Outage, |lab, host| {
    while_stopped(lab, host, "printf '\\nsnapshot-count: 10k\\n' >>/etc/etcd/etcd.yaml");
});

/// A lab host has no memory controller, so `MemoryMax` would have no effect there. This `LimitDATA` is enough to load
/// etcd and too little for its heap. The small stacks keep its threads from reaching the limit first.
pub const NO_MEMORY: Fault = fault("no memory", "memory", Kind::Outage, |lab, host| {
    add_drop_in(lab, host, "LimitDATA=44M\nLimitSTACK=256K");
})
.with_remedy(remove_drop_in);

pub const NO_SPACE: Fault = fault("no space", "disk", Kind::Outage, |lab, host| {
    move_to_small_volume(lab, host);
    let script = "systemctl start etcd
        mount -o remount,size=$(df --output=used /var/lib/etcd | tail -1 | tr -d ' ')k /var/lib/etcd";
    lab.sh(host, script);
    // The log and the database are allocated ahead, so etcd runs on until one of them has to grow.
    let mut keys = 0..;
    eventually("etcd runs out of space", || {
        let put = ["put", &format!("/filler/{}", keys.next().unwrap()), "--command-timeout=1s"];
        Run::with_input(lab.etcdctl_command(&[host]).args(put), "x".repeat(1_400_000));
        lab.sh(host, "systemctl show --value -p NRestarts -p SubState etcd") != "0\nrunning"
    });
})
.with_remedy(|lab, host| drop(lab.sh(host, "mount -o remount,size=2g /var/lib/etcd")))
.with_tear_down(move_back_from_volume);

pub const NO_INODES: Fault = fault("no inodes", "disk", Kind::Outage, |lab, host| {
    move_to_small_volume(lab, host);
    while_stopped(lab, host, "cd /var/lib/etcd; mkdir litter; seq 1000 | (cd litter; xargs touch 2>/dev/null) || true");
})
.with_remedy(|lab, host| drop(lab.sh(host, "rm -r /var/lib/etcd/litter")))
.with_tear_down(move_back_from_volume);

/// A plain file in the disk's place makes the mount fail, as a disk does that is not attached.
pub const NOT_MOUNTED: Fault = fault("a volume that is not mounted", "not-mounted", Kind::Outage, |lab, host| {
    let script = "mkdir /srv/detached; mv /var/lib/etcd /srv/detached; mkdir /var/lib/etcd; touch /srv/disk
        echo '/srv/disk/etcd /var/lib/etcd none bind,nofail 0 0' >>/etc/fstab; systemctl daemon-reload";
    while_stopped(lab, host, script);
})
.with_remedy(|lab, host| drop(lab.sh(host, "rm /srv/disk; mv /srv/detached /srv/disk; mount /var/lib/etcd")))
.with_tear_down(|lab, host| {
    let script = "umount /var/lib/etcd; mv -T /srv/disk/etcd /var/lib/etcd; rmdir /srv/disk
        sed -i '\\,/var/lib/etcd,d' /etc/fstab; systemctl daemon-reload";
    restart_around(lab, host, script);
});

pub const NOT_MOUNTED_OVER_A_COPY: Fault = Fault {
    name: "a volume that is not mounted over an old copy",
    inflict: |lab, host| {
        (NOT_MOUNTED.inflict)(lab, host);
        lab.sh(host, "cp -aT /srv/detached/etcd /var/lib/etcd");
    },
    tear_down: |lab, host| {
        let script = "umount /var/lib/etcd; rm -r /var/lib/etcd/*; mount /var/lib/etcd";
        restart_around(lab, host, script);
        (NOT_MOUNTED.tear_down)(lab, host);
    },
    ..NOT_MOUNTED
};

pub const NOT_MOUNTED_BEHIND_A_LINK: Fault =
    fault("a volume that is not mounted behind a link", "not-mounted", Kind::Outage, |lab, host| {
        let script = "mkdir /srv/detached /srv/volume; mv /var/lib/etcd /srv/detached; ln -s /srv/volume/etcd /var/lib
            echo '/srv/detached /srv/volume none bind,noauto 0 0' >>/etc/fstab; systemctl daemon-reload";
        while_stopped(lab, host, script);
    })
    .with_remedy(|lab, host| drop(lab.sh(host, "mount /srv/volume")))
    .with_tear_down(|lab, host| {
        let script =
            "umount /srv/volume; rm /var/lib/etcd; mv /srv/detached/etcd /var/lib; rmdir /srv/detached /srv/volume
            sed -i '\\,/srv/volume,d' /etc/fstab; systemctl daemon-reload";
        restart_around(lab, host, script);
    });

pub const READ_ONLY: Fault = fault("a read-only disk", "read-only", Kind::Outage, |lab, host| {
    while_stopped(lab, host, "mount -o bind,ro /var/lib/etcd /var/lib/etcd");
})
.with_remedy(|lab, host| drop(lab.sh(host, "mount -o remount,bind,rw /var/lib/etcd")))
.with_tear_down(|lab, host| restart_around(lab, host, "umount /var/lib/etcd; systemctl daemon-reload"));

pub const HUNG: Fault = fault("a hung process", "silent", Kind::Outage, |lab, host| {
    lab.sh(host, "systemctl kill -s STOP etcd");
});

pub const CRASH_LOOP: Fault = fault("a crash loop", "exited", Kind::Outage, |lab, host| {
    add_drop_in(lab, host, "ExecStart=\nExecStart=/bin/sh -c 'echo Something unforeseen has happened.; exit 7'");
})
.with_remedy(remove_drop_in);

pub const STOPPED: Fault = fault("a stopped unit", "stopped", Kind::Outage, |lab, host| {
    lab.sh(host, "systemctl stop etcd");
});

/// systemd masks a unit in `/etc` only once its file is out of the way.
pub const MASKED: Fault = fault("a masked unit", "stopped", Kind::Outage, |lab, host| {
    lab.sh(host, "systemctl stop etcd; rm /etc/systemd/system/etcd.service; systemctl mask etcd");
})
.with_remedy(|lab, host| drop(lab.sh(host, "systemctl unmask etcd")));

pub const TAKEN_PORT: Fault = fault("a taken port", "port-in-use", Kind::Outage, |lab, host| {
    let listen = format!("systemd-run --collect -u squatter nc -lk {} 2380", lab.ip(host));
    while_stopped(lab, host, &format!("{listen}; until ss -ltn | grep -q :2380; do sleep 0.05; done"));
})
.with_remedy(|lab, host| drop(lab.sh(host, "systemctl stop squatter")));

pub const WRONG_OWNERS: Fault = fault("wrong owners", "permissions", Kind::Outage, |lab, host| {
    while_stopped(lab, host, "chown -R root /var/lib/etcd /etc/etcd/pki");
});

/// `etcdutl defrag` leaves the database like this when root runs it.
pub const WRONG_OWNER_OF_DATABASE: Fault = fault("a database of root's", "permissions", Kind::Outage, |lab, host| {
    while_stopped(lab, host, "chown root /var/lib/etcd/member/snap/db");
});

pub const EXPIRED_CERTIFICATE: Fault = fault("an expired certificate", "certificate", Kind::Outage, |lab, host| {
    shorten(lab, host, -1);
    while_stopped(lab, host, "true");
});

pub const EXPIRING_CERTIFICATE: Fault =
    fault("a certificate that expires soon", "certificate-expiry", Kind::Harmless, |lab, host| shorten(lab, host, 5));

pub const FIREWALL: Fault = fault("a firewall", "link", Kind::Network, |lab, host| {
    lab.block(host, "tcp dport 2380 drop");
})
.with_remedy(Lab::unblock);

/// The other hosts get a wrong address for the member's name, so the member must advertise its name.
pub const WRONG_NAME: Fault = fault("a name that resolves wrongly", "name-resolution", Kind::Network, |lab, host| {
    resolve_on_others(lab, host, "192.0.2.99");
    while_stopped(lab, host, "true");
})
.with_remedy(|lab, host| resolve_on_others(lab, host, lab.ip(host)));

pub const SMALL_MTU: Fault = fault("an MTU fault", "mtu", Kind::Network, |lab, host| {
    lab.block(host, "ip saddr != 192.0.2.1 iifname eth0 meta length gt 1400 drop");
    // The write fails if this member leads, and holds up the member's links either way.
    let other = lab.members().into_iter().find(|member| member.name != host).unwrap();
    lab.etcdctl(&[&other.name], &["put", "/large", &"x".repeat(20_000), "--command-timeout=1s"]);
})
.with_remedy(Lab::unblock);

pub const REFUSED_LOGIN: Fault = fault("a refused login", "ssh", Kind::Harmless, |lab, host| {
    lab.sh(host, "cd /home/ops/.ssh; mv authorized_keys revoked");
})
.with_remedy(|lab, host| drop(lab.sh(host, "cd /home/ops/.ssh; mv revoked authorized_keys")));

pub const REFUSED_SUDO: Fault = fault("a refused sudo", "sudo", Kind::Harmless, |lab, host| {
    lab.sh(host, "mv /etc/sudoers.d/lab /root/sudoers");
})
.with_remedy(|lab, host| drop(lab.sh(host, "mv /root/sudoers /etc/sudoers.d/lab")));

pub const BROKEN_TOOL: Fault = fault("a broken tool", "host", Kind::Harmless, |lab, host| {
    lab.sh(host, "chmod -x /usr/bin/stat");
})
.with_remedy(|lab, host| drop(lab.sh(host, "chmod +x /usr/bin/stat")));

pub const POWER_CUT: Fault =
    fault("a power cut", "unreachable", Kind::Outage, Lab::power_off).with_remedy(Lab::power_on);

/// The controller still reaches the host under its old address, which the host translates to its new one.
pub const ADDRESS_GONE: Fault = fault("an address that is gone", "address-gone", Kind::Outage, |lab, host| {
    let script = format!(
        "ip address del {0}/24 dev eth0; ip address add 192.0.2.98/24 dev eth0; ip neighbour add proxy {0} dev eth0
        echo 1 >/proc/sys/net/ipv4/conf/eth0/forwarding; echo 0 >/proc/sys/net/ipv4/neigh/eth0/proxy_delay
        ip route add {0} dev lo
        nft 'table ip moved {{ chain in {{ type nat hook prerouting priority -100; tcp dport 22 dnat to 192.0.2.98; }}; }}'",
        lab.ip(host)
    );
    while_stopped(lab, host, &script);
})
.with_remedy(|lab, host| {
    let script = format!(
        "nft delete table ip moved; ip route del {0} dev lo; ip neighbour del proxy {0} dev eth0
        echo 0 >/proc/sys/net/ipv4/conf/eth0/forwarding
        ip address del 192.0.2.98/24 dev eth0; ip address add {0}/24 dev eth0; ip route add default via 192.0.2.1",
        lab.ip(host)
    );
    lab.sh(host, &script);
});

/// Runs a script while etcd is stopped, and leaves it to systemd to try to start etcd again.
fn while_stopped(lab: &Lab, host: &str, script: &str) {
    lab.sh(host, &format!("systemctl stop etcd\n{script}\nsystemctl --no-block start etcd"));
}

/// Runs a script while etcd is stopped, and returns once the member has joined again.
fn restart_around(lab: &Lab, host: &str, script: &str) {
    lab.sh(host, &format!("systemctl stop etcd\n{script}\nsystemctl start etcd"));
}

fn add_drop_in(lab: &Lab, host: &str, settings: &str) {
    lab.put(host, "/etc/systemd/system/etcd.service.d/fault.conf", format!("[Service]\n{settings}\n"));
    while_stopped(lab, host, "systemctl daemon-reload");
}

fn remove_drop_in(lab: &Lab, host: &str) {
    lab.sh(host, "rm /etc/systemd/system/etcd.service.d/fault.conf; systemctl daemon-reload");
}

/// Leaves etcd stopped, with its data on a file system in memory, whose size and inodes can run out.
fn move_to_small_volume(lab: &Lab, host: &str) {
    let script = "systemctl stop etcd; mv /var/lib/etcd /var/lib/etcd.disk; mkdir /var/lib/etcd
        mount -t tmpfs -o size=2g,nr_inodes=1000 volume /var/lib/etcd; cd /var/lib/etcd.disk
        chown --reference=. ../etcd; chmod --reference=. ../etcd; cp -a member ../etcd; rm -r member";
    lab.sh(host, script);
}

/// systemd remembers a mount unit until it is reloaded, and `status` would take the volume for one that is missing.
fn move_back_from_volume(lab: &Lab, host: &str) {
    let script =
        "cp -a /var/lib/etcd/. /var/lib/etcd.disk; umount /var/lib/etcd; mv -T /var/lib/etcd.disk /var/lib/etcd
        systemctl daemon-reload";
    restart_around(lab, host, script);
}

fn resolve_on_others(lab: &Lab, name: &str, address: &str) {
    for host in lab.hosts().into_iter().filter(|host| *host != name) {
        lab.sh(host, &format!("sed -i 's/.* {name}$/{address} {name}/' /etc/hosts"));
    }
}
