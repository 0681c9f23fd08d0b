//! What companies do to their servers changes nothing.

use super::terminal::Terminal;
use crate::lab::{Lab, eventually};

const ALL: &[&str] = &["node1", "node2", "node3"];

/// After a hardening benchmark, with an operator who likes fish.
const HARDENED: &str = r#"
    usermod -s /usr/bin/fish ops
    echo 'echo Welcome; echo "disk 91% full" >&2; printf "no newline"' >>/etc/fish/config.fish
    echo 'Authorised use only' >/etc/issue.net
    echo 'session optional pam_umask.so umask=077' >>/etc/pam.d/common-session
    printf 'Defaults requiretty, use_pty, log_output, umask=077, secure_path=/usr/bin\n' >/etc/sudoers.d/site
    mount -t tmpfs -o noexec,nosuid tmpfs /tmp
    mount -o remount,noexec /run
    printf '#!/bin/sh\nshift; printf "%%s\\n" "$@" >>/run/relabelled\n' >/usr/sbin/restorecon
    chmod +x /usr/sbin/restorecon"#;

/// Behind a proxy, with leftovers of another etcd in the environment, bash as sh, and no D-Bus.
const CORPORATE: &str = r#"
    usermod -s /usr/bin/tcsh ops
    echo 'echo Guten Tag' >>/etc/csh.cshrc
    ln -sf bash /usr/bin/sh
    variables='HTTPS_PROXY=http://127.0.0.1:9 https_proxy=http://127.0.0.1:9 ALL_PROXY=socks5://127.0.0.1:9
        ETCD_NAME=other ETCD_DATA_DIR=/nonexistent ETCDCTL_ENDPOINTS=https://127.0.0.1:9 ETCDCTL_API=2'
    printf '%s\n' $variables TMOUT=1 LC_ALL=de_DE.UTF-8 POSIXLY_CORRECT=1 SYSTEMD_COLORS=1 >>/etc/environment
    echo 'Defaults !env_reset' >/etc/sudoers.d/site
    systemctl set-environment $variables
    systemctl mask --now dbus.socket dbus.service"#;

/// Small, short of space, still booting, and with Dropbear as its server.
const MINIMAL: &str = r#"
    systemctl disable --now ssh
    dropbearconvert openssh dropbear /etc/ssh/ssh_host_ed25519_key /etc/dropbear.key
    systemd-run --quiet dropbear -F -r /etc/dropbear.key
    mount -t tmpfs -o size=4k tmpfs /tmp
    cat /dev/zero >/tmp/full || true
    rm /usr/bin/awk /usr/bin/perl /usr/bin/curl /usr/bin/openssl /usr/bin/tar /usr/bin/sudo"#;

const SLOW_UNIT: &str = "[Service]\nType=oneshot\nExecStart=/bin/sleep infinity\n[Install]\nWantedBy=default.target\n";

#[test]
fn a_cluster_comes_up_on_hardened_corporate_and_minimal_hosts() {
    let lab = Lab::new(3);
    lab.inventory(ALL, "hosts: { node3: { ssh: { user: root } } }");
    lab.put("node3", "/etc/systemd/system/slow.service", SLOW_UNIT);
    lab.sh("node3", "systemctl enable slow; sync");
    lab.reboot("node3");
    lab.try_sh("node3", "systemctl is-system-running").says("starting");
    for (host, oddities) in ALL.iter().zip([HARDENED, CORPORATE, MINIMAL]) {
        lab.sh(host, oddities);
    }
    lab.configure_sshd(
        "node1",
        "Banner /etc/issue.net\nMaxSessions 1\nMaxAuthTries 2\nClientAliveInterval 1\nRekeyLimit 16M\n\
         KexAlgorithms ecdh-sha2-nistp256\nCiphers aes128-gcm@openssh.com",
    );
    lab.sh("node2", "mv ~ops/.ssh/authorized_keys /etc/ssh/keys; chmod 644 /etc/ssh/keys; rm -r ~ops");
    lab.configure_sshd("node2", "DisableForwarding yes\nAuthorizedKeysFile /etc/ssh/keys");
    eventually("Dropbear listens", || lab.sh("node3", "ss -ltnp").contains("dropbear"));

    let up = lab.quorate(&["up"]).success();
    lab.assert_replicates(ALL);
    let mut printed = lab.controller("sh");
    printed.args(["-c", up.printed_ssh_command()]);
    assert!(Terminal::start(printed).screen_at_end().contains("https://192.0.2.13:2380"));
    let relabelled = lab.sh("node1", "cat /run/relabelled");
    for path in ["/usr/local/bin/etcd", "/etc/etcd/etcd.yaml", "/etc/systemd/system/etcd.service", "/var/lib/etcd"] {
        assert!(relabelled.lines().any(|line| line == path), "{path} was not relabelled:\n{relabelled}");
    }
    assert_eq!(lab.quorate(&["up", "--json"]).success().json()["changed"], false);

    lab.configure_sshd("node1", "KexAlgorithms diffie-hellman-group14-sha256\nCiphers aes256-ctr\nMACs hmac-sha2-256");
    lab.configure_sshd("node2", "AuthorizedKeysFile /etc/ssh/keys\nCiphers aes128-cbc");
    lab.look(&[]).reached(&["node1", "node3"]).blames("ssh", "node2", &["aes128-cbc"]);
}

#[test]
fn a_server_that_allows_only_the_sntrup_key_exchange_is_reached() {
    let lab = Lab::new(2);
    lab.inventory(&ALL[..2], "");
    lab.configure_sshd("node1", "KexAlgorithms sntrup761x25519-sha512@openssh.com");
    lab.configure_sshd("node2", "KexAlgorithms sntrup761x25519-sha512");
    lab.look(&[]).reached(&ALL[..2]);
}
