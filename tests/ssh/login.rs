//! Keys, the agent, certificates and passwords.

use super::HOSTILE_PASSWORD;
use super::terminal::{Terminal, assert_reached};
use crate::lab::{Lab, PASSWORD, Running, eventually};

const BOTH: &[&str] = &["node1", "node2"];

/// Makes `~/.ssh/id_ed25519` open nothing, and lets these keys open `ops`.
fn authorize(lab: &Lab, keys: &[&str]) {
    let keys: String = keys.iter().map(|key| lab.read(format!("{key}.pub"))).collect();
    lab.hosts().iter().for_each(|host| lab.put(host, "/home/ops/.ssh/authorized_keys", &keys));
}

#[test]
fn every_kind_of_key_logs_in_from_a_file_or_the_agent() {
    let lab = Lab::new(2);
    lab.inventory(BOTH, "");
    let odd_name = "a key's \"$(touch ran)\" 100%h\nname";
    lab.controller_sh(
        "ssh-keygen -q -t rsa -b 2048 -m PEM -N '' -f rsa; ssh-keygen -q -t ecdsa -b 384 -N '' -f ecdsa
         ssh-keygen -q -t ed25519 -a 1 -N 'open up' -f locked; ssh-keygen -q -t rsa -b 2048 -m PEM -N 'open up' -f pem
         for key in ca certified agent 1 2 3 4 5 6; do ssh-keygen -q -t ed25519 -N '' -f $key; done
         ssh-keygen -q -s ca -I test -n ops certified.pub",
    );
    authorize(&lab, &["rsa", "ecdsa", "locked", "pem", "agent"]);
    for host in BOTH {
        lab.put(host, "/etc/ssh/user_ca", lab.read("ca.pub"));
        lab.configure_sshd(host, "TrustedUserCAKeys /etc/ssh/user_ca");
    }
    lab.write(odd_name, lab.read("ecdsa"));
    lab.controller_sh("rm locked.pub pem.pub");

    lab.look(&[]).reached(&[]).says("cannot log in as ops: the server refused").says("id_ed25519");
    lab.look(&["--private-key", "absent"]).reached(&[]).says("absent: No such file");
    for key in ["rsa", odd_name, "certified"] {
        lab.look(&["--private-key", key]).reached(BOTH);
    }
    assert!(!lab.path("ran").exists());

    lab.look(&["--private-key", "locked"]).reached(&[]).says("locked is encrypted: add it to ssh-agent");
    for key in ["locked", "pem"] {
        let mut command = lab.look_command();
        command.args(["--private-key", key]);
        let terminal = Terminal::start(command).answer_secretly("Passphrase for", "a typo");
        let screen = terminal.answer_secretly("That was wrong", "open up").screen_at_end();
        assert_reached(&screen, BOTH);
    }

    let socket = lab.path("agent.socket");
    let socket = socket.to_str().unwrap();
    let _agent = Running::start(lab.controller("ssh-agent").args(["-D", "-a", socket]));
    eventually("the agent listens", || lab.path("agent.socket").exists());
    let load = |keys: &str| lab.controller_sh(&format!("export SSH_AUTH_SOCK={socket}; ssh-add -D; ssh-add {keys}"));
    for keys in ["1 rsa", "certified"] {
        load(keys);
        lab.look_with("SSH_AUTH_SOCK", socket, &[]).reached(BOTH);
    }
    load("1 2 3 4 5 6 agent");
    lab.look_with("SSH_AUTH_SOCK", socket, &[]).reached(&[]).says("Too many authentication failures");
    lab.write("config", format!("IdentityAgent {socket}\nIdentitiesOnly yes\nIdentityFile agent.pub\n"));
    lab.look(&["-F", "config"]).reached(BOTH);
}

#[test]
fn a_password_is_asked_for_once_and_a_wrong_one_is_tried_once() {
    let lab = Lab::new(2);
    lab.inventory(BOTH, "");
    authorize(&lab, &[]);
    BOTH.iter().for_each(|host| lab.set_password(host, "ops", PASSWORD));
    lab.configure_sshd("node2", "PasswordAuthentication no\nKbdInteractiveAuthentication yes");

    lab.look(&[]).reached(&[]).says("QUORATE_SSH_PASSWORD");
    lab.look(&["-k"]).exits(2).says("-k needs a terminal");
    let terminal = Terminal::start(lab.look_command()).answer_secretly("SSH password for ops:", PASSWORD);
    assert_reached(&terminal.screen_at_end(), BOTH);

    lab.look_with("QUORATE_SSH_PASSWORD", "guess", &[]).reached(&[]).says("wrong SSH password for ops");
    let failures: usize = BOTH.iter().map(|host| lab.logged(host, "(sshd:auth): authentication failure")).sum();
    assert_eq!(failures, 1);

    BOTH.iter().for_each(|host| lab.set_password(host, "ops", HOSTILE_PASSWORD));
    lab.controller_sh("cp ~/.ssh/id_ed25519.pub own.pub");
    authorize(&lab, &["own"]);
    lab.configure_sshd("node1", "AuthenticationMethods publickey,password");
    lab.configure_sshd("node2", "PubkeyAuthentication no\nPasswordAuthentication no\nKbdInteractiveAuthentication yes");
    lab.look_with("QUORATE_SSH_PASSWORD", HOSTILE_PASSWORD, &[]).reached(BOTH).never_says("touch");
}

#[test]
fn each_reason_for_not_getting_in_is_named_with_its_host() {
    let lab = Lab::new(1);
    lab.sh(
        "node1",
        "for user in shell-less expired plain; do useradd -m $user; cp -r ~ops/.ssh /home/$user; chown -R $user /home/$user; done
         usermod -s /usr/sbin/nologin shell-less; usermod -p x expired; chage -d 0 expired
         systemd-run -q nc -dkl 2201",
    );
    lab.block("node1", "tcp dport 2202 drop");
    let cases = [
        ("ansible_port=2200", "port 2200: Connection refused"),
        ("ansible_port=2201", "port 2201 sent no SSH greeting"),
        ("ansible_port=2202", "port 2202: no answer in"),
        ("ansible_user=shell-less", "This account is currently not available"),
        ("ansible_user=expired", "Password change required"),
        ("ansible_user=plain", "the sudo password for plain is needed"),
        ("ansible_user=ops ansible_ssh_common_args='-o Nonsense=1'", "Bad configuration option: nonsense"),
    ];
    let line = |(n, (variables, _))| format!("host{n} {variables}\n");
    lab.write(lab.home().join(".ssh/config"), "HostName node1\n");
    lab.write("hosts.ini", format!("[etcd]\n{}", cases.into_iter().enumerate().map(line).collect::<String>()));
    let run = lab.quorate(&["up", "--dry-run", "-i", "hosts.ini"]).exits(3);
    for (_, reason) in cases {
        assert!(run.stderr.contains(reason) || run.stdout.contains(reason), "expected {reason:?}\n{run}");
    }
}
