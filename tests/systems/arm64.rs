//! An arm64 machine under QEMU's software emulation, on the bridge of a lab of amd64 hosts.

use std::os::unix::fs::symlink;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::require;
use crate::lab::{Etcd, Lab, Run, Running, Writer};

/// The image has this address built in.
const ADDRESS: &str = "192.0.2.64";
const BOOT_TIMEOUT: Duration = Duration::from_secs(540);
const AMD64: [&str; 2] = ["node1", "node2"];

/// Builds the guest's image unless the cache has it, and returns its folder.
fn image() -> String {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/vm/arm64-image.sh");
    let output = Command::new(script).stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "the guest's image was not built: the reason is printed above");
    String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
}

fn on_guest(lab: &Lab, script: &str) -> Run {
    Run::of(lab.controller("ssh").args(["-i", "guest-key", "-l", "root", "-o", "BatchMode=yes", ADDRESS, script]))
}

/// QEMU runs on the controller, so it ends with the lab.
fn boot(lab: &Lab, image: &str) -> Running {
    lab.controller_sh("qemu-system-aarch64 --version; touch console");
    lab.controller_sh(&format!(
        "ip tuntap add tap0 mode tap; ip link set tap0 master br0 up; cp {image}/key guest-key
         echo {ADDRESS} $(cat {image}/root/etc/ssh/ssh_host_ed25519_key.pub) >>~/.ssh/known_hosts"
    ));
    let mut qemu = lab.controller("qemu-system-aarch64");
    qemu.args(
        "-machine virt -cpu cortex-a72 -accel tcg -m 2048 -nodefaults -display none -serial file:console".split(' '),
    )
    .args(["-kernel", &format!("{image}/root/vmlinuz"), "-initrd", &format!("{image}/root/initrd.img")])
    .args(["-append", "root=/dev/vda rw console=ttyAMA0 quiet", "-device", "virtio-rng-pci"])
    .args(["-drive", &format!("file={image}/disk,format=raw,if=virtio,snapshot=on")])
    .args(["-netdev", "tap,id=lab,ifname=tap0,script=no,downscript=no"])
    .args(["-device", "virtio-net-pci,netdev=lab,romfile="]);
    let (guest, began) = (Running::start(&mut qemu), Instant::now());
    // Until the guest has its address, each try waits some seconds for an answer.
    while !matches!(on_guest(lab, "systemctl is-system-running --wait").stdout.trim(), "running" | "degraded") {
        assert!(began.elapsed() < BOOT_TIMEOUT, "the guest did not boot\n{}\n{}", guest.kill(), lab.read("console"));
        std::thread::sleep(Duration::from_secs(1));
    }
    guest
}

#[test]
#[ignore = "needs QUORATE_TEST_ARM64, which `make test-arm64` sets"]
fn an_arm64_host_joins_a_cluster_of_amd64_hosts() {
    require("QUORATE_TEST_ARM64");
    let (image, lab) = (image(), Lab::new(2));
    let _guest = boot(&lab, &image);
    assert_eq!(on_guest(&lab, "uname -m").success().stdout, "aarch64\n");

    std::fs::create_dir(lab.path("source")).unwrap();
    symlink(Etcd::Forky.folder(), lab.path("source/amd64")).unwrap();
    symlink(format!("{image}/etcd"), lab.path("source/arm64")).unwrap();
    lab.inventory(&AMD64, "etcd: { source: source }");
    lab.quorate(&["up"]).success();
    let writer = Writer::start(&lab, &AMD64);

    let guest = format!("{{ address: {ADDRESS}, roles: [etcd], ssh: {{ user: root, key: guest-key }} }}");
    lab.amend_inventory(&format!("hosts: {{ guest: {guest} }}"));
    lab.quorate(&["member", "add", "guest", "--timeout=5m"]).success();
    lab.quorate(&["status", "--wait", "--timeout=2m"]).success();
    let members = lab.members();
    let voters = members.iter().filter(|member| !member.is_learner).map(|member| member.name.as_str());
    assert!(voters.eq(["guest", "node1", "node2"]), "{members:?}");

    let checksums = |folder: &str| format!("cd {folder}; sha256sum etcd etcdctl etcdutl");
    let installed = checksums("/usr/local/bin");
    assert_eq!(on_guest(&lab, &installed).success().stdout.trim_end(), lab.controller_sh(&checksums("source/arm64")));
    assert_eq!(lab.sh("node1", &installed), lab.controller_sh(&checksums("source/amd64")));

    // With one amd64 host off, a write needs the guest's vote.
    let written = writer.stop();
    written.assert_kept(&lab, &AMD64);
    lab.power_off(if lab.leader() == "node1" { "node2" } else { "node1" });
    let etcdctl = |args| {
        on_guest(
            &lab,
            &format!(
                ". /etc/etcd/etcdctl.env; ETCDCTL_ENDPOINTS=https://{ADDRESS}:2379 etcdctl --dial-timeout=1m --command-timeout=1m {args}"
            ),
        )
    };
    etcdctl("put from arm64").success();
    let keys = etcdctl("get --prefix --keys-only /writer/").success().stdout;
    assert!(written.keys.iter().all(|key| keys.contains(key)), "the guest lacks a write");
}
