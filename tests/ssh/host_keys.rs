//! known_hosts decides whom quorate talks to.

use super::terminal::{Terminal, assert_reached};
use crate::lab::Lab;

const BOTH: &[&str] = &["node1", "node2"];

fn key(lab: &Lab, host: &str) -> String {
    lab.sh(host, "cut -d' ' -f1,2 /etc/ssh/ssh_host_ed25519_key.pub")
}

fn know(lab: &Lab, lines: &str) {
    lab.write(lab.home().join(".ssh/known_hosts"), lines);
}

#[test]
fn unknown_keys_need_consent_and_a_changed_one_is_always_refused() {
    let lab = Lab::new(2);
    lab.inventory(BOTH, "hosts: { node2: { ssh: { port: 2222 } } }");
    lab.configure_sshd("node2", "Port 2222");
    let fingerprints = [0, 1].map(|n| lab.sh(BOTH[n], "ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key | cut -d' ' -f2"));
    let openssh_agrees =
        || lab.controller_sh("for to in 192.0.2.11 '-p 2222 192.0.2.12'; do ssh -o BatchMode=yes $to true; done");

    know(&lab, "# no newline at the end");
    lab.look(&[]).reached(&[]).blames("ssh", "node1", &[&fingerprints[0], "--accept-new-host-keys"]).blames(
        "ssh",
        "node2",
        &[&fingerprints[1]],
    );
    Terminal::start(lab.look_command()).answer("[y/N]", "n").screen_at_end();
    assert_eq!(lab.logged("node1", "Accepted publickey"), 0);
    let screen = Terminal::start(lab.look_command()).answer("[y/N]", "y").screen_at_end();
    let question = screen.split("[y/N]").next().unwrap();
    assert!(fingerprints.iter().all(|fingerprint| question.contains(fingerprint)));
    assert_reached(&screen, BOTH);
    openssh_agrees();

    know(&lab, "");
    lab.write("config", "StrictHostKeyChecking accept-new\nHashKnownHosts yes\n");
    lab.look(&["-F", "config"]).reached(BOTH);
    assert!(!lab.read(lab.home().join(".ssh/known_hosts")).contains("192.0.2"));
    openssh_agrees();

    know(&lab, &format!("192.0.2.11 {0}\n[192.0.2.12]:2222 {0}\n", key(&lab, "node1")));
    lab.controller_sh("ssh-keygen -H");
    lab.write("config", "StrictHostKeyChecking no\n");
    let run = lab.look(&["-F", "config", "--accept-new-host-keys"]).reached(&["node1"]).blames(
        "ssh",
        "node2",
        &["changed", "ssh-keygen"],
    );
    let advice = run.stdout.split('`').find(|quoted| quoted.starts_with("ssh-keygen ")).unwrap();
    lab.controller_sh(advice);
    lab.look(&["--accept-new-host-keys"]).reached(BOTH);
}

#[test]
fn wildcards_aliases_authorities_and_revocations_count() {
    let lab = Lab::new(2);
    lab.inventory(BOTH, "");
    let (one, two) = (key(&lab, "node1"), key(&lab, "node2"));

    know(&lab, &format!("192.0.2.*,!*.12 {one}\n192.0.2.?2 {two}\n@revoked * {two}\n"));
    lab.look(&["--accept-new-host-keys"]).reached(&["node1"]).blames("ssh", "node2", &["revoked"]);

    // The server prefers its Ed25519 key, but only its ECDSA key is on record.
    let ecdsa = lab.sh("node2", "cd /etc/ssh; ssh-keygen -q -t ecdsa -N '' -f ssh_host_ecdsa_key; cat *ecdsa_key.pub");
    let other_file = lab.write("other hosts", format!("first {one}\n192.0.2.12 {ecdsa}\n"));
    lab.configure_sshd("node2", "");
    lab.write("config", format!("UserKnownHostsFile {other_file:?}\nHost *.11\nHostKeyAlias first\n"));
    lab.look(&["-F", "config"]).reached(BOTH);

    let authority = lab.controller_sh("ssh-keygen -q -t ed25519 -N '' -f ca; cat ca.pub");
    let certify = |host: &str, options: &str| {
        lab.write("host.pub", key(&lab, host));
        lab.controller_sh(&format!("ssh-keygen -q -s ca -h -I test {options} host.pub"));
        lab.put(host, "/etc/ssh/host-cert.pub", lab.read("host-cert.pub"));
        lab.configure_sshd(host, "HostCertificate /etc/ssh/host-cert.pub");
    };
    know(&lab, &format!("@cert-authority 192.0.2.* {authority}\n"));
    certify("node1", "-n 192.0.2.11");
    certify("node2", "-n 192.0.2.11");
    lab.look(&[]).reached(&["node1"]).blames("ssh", "node2", &["certificate", "192.0.2.12", "name"]);
    certify("node2", "-n 192.0.2.12 -V -2d:-1d");
    lab.look(&[]).reached(&["node1"]).blames("ssh", "node2", &["expired"]);
    know(&lab, &format!("@cert-authority * {authority}\n@revoked * {authority}\n"));
    lab.look(&[]).reached(&[]).blames("ssh", "node1", &["revoked"]);
}
