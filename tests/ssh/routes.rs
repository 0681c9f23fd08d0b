//! The ssh config, bastions, and servers that are busy or fall silent.

use std::net::TcpStream;

use super::lock::{hold_scripts, wait_until_held};
use crate::lab::{Lab, Run, Running, eventually};

const ALL: &[&str] = &["node1", "node2", "node3"];

#[test]
fn a_cluster_comes_up_through_one_connection_to_a_bastion() {
    let lab = Lab::builder().nodes(3).host("gate", "192.0.2.50").boot();
    lab.controller_sh("mv ~/.ssh/id_ed25519 'the key'; rm ~/.ssh/id_ed25519.pub");
    lab.inventory(ALL, "ssh: { bastion: pw@192.0.2.50, key: the key }");
    ALL.iter().for_each(|host| lab.block(host, "ip saddr 192.0.2.1 drop"));
    lab.configure_sshd("gate", "MaxSessions 0\nMaxStartups 1");
    lab.configure_sshd("node3", "AllowTcpForwarding no");

    let up = lab.quorate(&["up"]).success();
    assert_eq!(lab.logged("gate", "Accepted publickey"), 1);
    lab.try_controller_sh(up.printed_ssh_command()).success().says("node3");
    ALL.iter().for_each(|host| lab.unblock(host));
    lab.assert_replicates(ALL);

    lab.configure_sshd("gate", "AllowTcpForwarding no");
    lab.look(&[]).reached(&[]).blames("unreachable", "node1", &["bastion", "192.0.2.50", "AllowTcpForwarding"]);
    lab.inventory(ALL, "ssh: { bastion: nobody@192.0.2.50, key: the key }");
    lab.look(&[]).reached(&[]).blames("ssh", "node1", &["bastion", "nobody@192.0.2.50", "log in"]);
}

#[test]
fn the_ssh_config_and_the_inventorys_arguments_are_followed() {
    let lab = Lab::new(3);
    lab.controller_sh("mv ~/.ssh/id_ed25519 ~/key-of-ops; rm ~/.ssh/id_ed25519.pub");
    lab.block("node2", "ip saddr != 192.0.2.11 tcp dport 22 reject");
    lab.block("node3", "ip saddr != 192.0.2.12 tcp dport 2222 reject");
    lab.configure_sshd("node3", "Port 2222");
    lab.write(lab.home().join(".ssh/config"), "Include more\nMatch user ops\n  IdentityFile %d/key-of-%r\n");
    lab.write("hosts.ini", "[etcd]\na\nb\nc\n");
    let hosts =
        "Host a\n HostName 192.0.2.11\nHost b\n HostName 192.0.2.12\nHost c\n HostName 192.0.2.13\n Port 2222\n";
    for routes in [
        "Host b\n ProxyJump a\nHost c\n ProxyJump a,ops@b:22\n",
        "Host b\n ProxyCommand ssh -W %h:%p a\nHost c\n ProxyJump b\n",
        "Host b\n ProxyJump a\nHost c\n ProxyJump b\n",
    ] {
        lab.write(lab.home().join(".ssh/more"), format!("User ops\n{hosts}{routes}"));
        lab.look(&["-i", "hosts.ini"]).reached(&["a", "b", "c"]);
    }
    lab.write(lab.home().join(".ssh/more"), format!("{hosts}Host a\n ProxyJump b\nHost b c\n ProxyJump a\n"));
    lab.look(&["-i", "hosts.ini"]).reached(&[]).blames("ssh", "a", &["circle"]);

    lab.controller_sh("rm ~/.ssh/config; mv ~/key-of-ops key");
    lab.write(
        "hosts.ini",
        "[etcd]\nnode1\nnode2 ansible_ssh_common_args='-o ProxyJump=ops@node1'\n\
         node3 ansible_port=2222 ansible_ssh_common_args='-J ops@node1,ops@node2'\n\
         [etcd:vars]\nansible_user=ops\nansible_ssh_private_key_file=key\n",
    );
    lab.look(&["-i", "hosts.ini"]).reached(ALL);
    let mut without_openssh = lab.controller("env");
    without_openssh.args(["PATH=/nonexistent", crate::lab::QUORATE, "status", "-v", "-i", "hosts.ini"]);
    Run::of(&mut without_openssh).reached(ALL);

    lab.write("hosts.ini", "[etcd]\nhere ansible_connection=local ip=192.0.2.1\n");
    Run::of(&mut without_openssh).reached(&["here"]);
}

#[test]
fn a_busy_or_slow_server_is_waited_for() {
    let lab = Lab::new(2);
    lab.inventory(&["node1", "node2"], "");
    lab.configure_sshd("node1", "MaxStartups 1\nLogLevel VERBOSE");
    lab.sh("node2", "echo 'session optional pam_exec.so type=open_session /bin/sleep 12' >>/etc/pam.d/sshd");
    let rival = lab.on_controller(|| TcpStream::connect("192.0.2.11:22").unwrap()).join().unwrap();
    let look = Running::start(&mut lab.look_command());
    eventually("sshd has turned quorate away", || lab.logged("node1", "past MaxStartups") > 0);
    drop(rival);
    look.wait().reached(&["node1", "node2"]);
}

#[test]
fn a_host_that_falls_silent_in_the_middle_of_a_script_fails_alone() {
    let lab = Lab::new(2);
    lab.inventory(&["node1", "node2"], "");
    hold_scripts(&lab, "node2");
    let look = Running::start(&mut lab.look_command());
    wait_until_held(&lab, "node2");
    lab.power_off("node2");
    look.wait().reached(&["node1"]).blames("ssh", "node2", &["192.0.2.12", "5.0 s"]);
}
