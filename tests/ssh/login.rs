//! Keys, the agent, certificates and passwords.

use super::HOSTILE_PASSWORD;
use super::terminal::{Terminal, assert_reached};
use crate::lab::{Lab, PASSWORD, Running, eventually};
use crate::preflight::Checks;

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

    lab.look(&[]).reached(&[]).blames("ssh", "node1", &["ops", "refused", "id_ed25519"]);
    lab.look(&["--private-key", "absent"]).reached(&[]).blames("ssh", "node1", &["absent", "No such file"]);
    for key in ["rsa", odd_name, "certified"] {
        lab.look(&["--private-key", key]).reached(BOTH);
    }
    assert!(!lab.path("ran").exists());

    lab.look(&["--private-key", "locked"]).reached(&[]).blames("ssh", "node1", &["locked", "encrypted", "ssh-agent"]);
    for key in ["locked", "pem"] {
        let mut command = lab.look_command();
        command.args(["--private-key", key]);
        let terminal = Terminal::start(command).answer_secretly("Passphrase for", "a typo");
        let screen = terminal.answer_secretly("wrong", "open up").screen_at_end();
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
    lab.look_with("SSH_AUTH_SOCK", socket, &[]).reached(&[]).blames(
        "ssh",
        "node1",
        &["Too many authentication failures"],
    );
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

    lab.look(&[]).reached(&[]).blames("ssh", "node1", &["QUORATE_SSH_PASSWORD"]);
    lab.look(&["-k", "--json"]).fails_with(2, "password", &["-k", "QUORATE_SSH_PASSWORD"]);
    let terminal = Terminal::start(lab.look_command()).answer_secretly("SSH password for ops:", PASSWORD);
    assert_reached(&terminal.screen_at_end(), BOTH);

    lab.look_with("QUORATE_SSH_PASSWORD", "guess", &[]).reached(&[]).blames(
        "ssh",
        "node1",
        &["wrong", "password", "ops"],
    );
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
        ("ansible_port=2200", "ssh", &["2200", "Connection refused"][..]),
        ("ansible_port=2201", "ssh", &["2201", "greeting"]),
        ("ansible_port=2202", "ssh", &["2202", "no answer"]),
        ("ansible_user=shell-less", "ssh", &["This account is currently not available"]),
        ("ansible_user=expired", "ssh", &["Password change required"]),
        ("ansible_user=plain", "sudo", &["plain", "QUORATE_SUDO_PASSWORD"]),
        ("ansible_user=ops ansible_ssh_common_args='-o Nonsense=1'", "ssh", &["Bad configuration option: nonsense"]),
    ];
    let line = |(n, (variables, _, _))| format!("host{n} {variables}\n");
    lab.write(lab.home().join(".ssh/config"), "HostName node1\n");
    lab.write("hosts.ini", format!("[etcd]\n{}", cases.into_iter().enumerate().map(line).collect::<String>()));
    let checks = Checks::of(&lab, &["up", "--dry-run", "-i", "hosts.ini"], 3);
    for (n, (_, id, facts)) in cases.into_iter().enumerate() {
        for fact in facts {
            checks.has("fail", &format!("{id} host{n}"), fact);
        }
    }
}

#[test]
fn a_key_is_found_under_every_token_as_ssh_finds_it() {
    let lab = Lab::new(2);
    lab.inventory(&["node1"], "");
    lab.write("config", "Host 192.0.2.11\n IdentityFile ~/key-%i-%L-%l-%C\n");
    // ssh says which file it has looked for.
    let tried =
        lab.try_controller_sh("mv ~/.ssh/id_ed25519 key; ssh -v -o BatchMode=yes -F config ops@192.0.2.11 true");
    let path = tried.stderr.lines().find_map(|line| line.strip_prefix("debug1: identity file ")?.split(' ').next());
    lab.controller_sh(&format!("cp key {}", path.unwrap()));
    lab.look(&["-F", "config"]).reached(&["node1"]);

    lab.controller_sh("cp key ~/behind-node2");
    lab.write(
        "config",
        "Host node2\n IdentityFile key\nHost 192.0.2.11\n ProxyJump ops@node2\n IdentityFile ~/behind-%j\n",
    );
    lab.look(&["-F", "config"]).reached(&["node1"]);

    lab.write("config", "IdentityFile ~/key-%z\n");
    lab.look(&["-F", "config"]).reached(&[]).blames("ssh", "node1", &["unknown token %z"]);
}
