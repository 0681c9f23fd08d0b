//! What a test can do to one host: run things inside it, cut its power, break it.

use std::process::Command;

use super::{Lab, Run};

impl Lab {
    /// `program` as root inside the host, without SSH.
    pub fn host(&self, host: &str, program: &str) -> Command {
        let mut command = self.script("host");
        command.args([host, program]);
        command
    }

    /// Runs a script under `sh -e` that must succeed, and returns its output without the last newline.
    #[track_caller]
    pub fn sh(&self, host: &str, script: &str) -> String {
        self.try_sh(host, script).success().stdout.trim_end().to_owned()
    }

    #[track_caller]
    pub fn try_sh(&self, host: &str, script: &str) -> Run {
        Run::of(self.host(host, "sh").args(["-ec", script]))
    }

    /// Writes a file on the host, with the folders above it.
    #[track_caller]
    pub fn put(&self, host: &str, path: &str, contents: impl AsRef<[u8]>) {
        let script = r#"mkdir -p "$(dirname "$1")"; cat >"$1""#;
        Run::with_input(self.host(host, "sh").args(["-ec", script, "put", path]), contents).success();
    }

    /// A power cut: the host falls silent without closing a connection. Its disk stays.
    #[track_caller]
    pub fn power_off(&self, host: &str) {
        Run::of(self.script("power-off").arg(host)).success();
    }

    /// Returns once sshd listens. Mounts, firewall rules and devices from before are gone.
    #[track_caller]
    pub fn power_on(&self, host: &str) {
        Run::of(self.script("power-on").arg(host)).success();
    }

    #[track_caller]
    /// Waits until the host has shut itself down. A host of the lab does not boot again by itself.
    pub fn await_shutdown(&self, host: &str) {
        let console = self.folder.join("hosts").join(host).join("console");
        let has_ended = || String::from_utf8_lossy(&std::fs::read(&console).unwrap()).contains("Rebooting.");
        super::eventually(&format!("{host} has shut down"), has_ended);
        self.power_off(host);
    }

    pub fn reboot(&self, host: &str) {
        self.power_off(host);
        self.power_on(host);
    }

    /// Boots the host from a fresh disk. Its address and SSH host key stay.
    #[track_caller]
    pub fn wipe(&self, host: &str) {
        Run::of(self.script("wipe").arg(host)).success();
    }

    /// Adds an nftables rule for packets that arrive, such as `ip saddr 192.0.2.11 tcp dport 2380 drop`.
    #[track_caller]
    pub fn block(&self, host: &str, rule: &str) {
        let rules = format!("table inet lab {{\nchain input {{\ntype filter hook input priority -10\n{rule}\n}}\n}}\n");
        Run::with_input(self.host(host, "nft").args(["-f", "-"]), rules).success();
    }

    /// Undoes every `block` of the host.
    #[track_caller]
    pub fn unblock(&self, host: &str) {
        self.sh(host, "nft 'add table inet lab; delete table inet lab'");
    }

    /// Gives the host a second link with this address, by which its default route leaves. The link leads nowhere.
    #[track_caller]
    pub fn add_default_link(&self, host: &str, address: &str) {
        let link = "ip link add eth1 type veth peer name nowhere; ip link set eth1 up; ip link set nowhere up";
        self.sh(
            host,
            &format!("{link}; ip address add {address}/24 dev eth1; ip route replace default via 198.51.100.1"),
        );
    }

    /// How many failed logins pam_faillock holds against the user, once no sudo is left that could record another.
    #[track_caller]
    pub fn failed_logins(&self, host: &str, user: &str) -> usize {
        super::eventually("sudo has ended", || !self.try_sh(host, "pgrep -x sudo").ok());
        self.sh(host, &format!("faillock --user {user}")).lines().filter(|line| line.ends_with(" V")).count()
    }

    /// Makes three failed logins lock an account.
    #[track_caller]
    pub fn use_faillock(&self, host: &str) {
        let stack = "auth required pam_faillock.so preauth silent deny=3\nauth sufficient pam_unix.so nodelay\n\
                     auth [default=die] pam_faillock.so authfail deny=3 nodelay\n";
        self.put(host, "/etc/pam.d/common-auth", stack);
        self.sh(host, "mkdir -p /run/faillock");
    }

    /// Shows 2 GiB of swap in `/proc/swaps`, until `umount /proc/swaps` or a reboot.
    #[track_caller]
    pub fn fake_swap(&self, host: &str) {
        let swaps = "Filename\t\t\t\tType\t\tSize\t\tUsed\t\tPriority\n/swapfile\t\t\t\tfile\t\t2097148\t\t0\t\t-2\n";
        self.put(host, "/run/lab/fake-swaps", swaps);
        self.sh(host, "mount --bind /run/lab/fake-swaps /proc/swaps");
    }
}
