//! The OpenSSH command with which the operator can reach a host as quorate did.

use std::path::Path;

use super::{
    script::quote_all,
    settings::{Destination, Settings},
};

pub struct CommandLine {
    /// `ssh` and its arguments; none where the host is the controller.
    ssh: Vec<String>,
    sudo: bool,
}

impl CommandLine {
    pub fn local(sudo: bool) -> Self {
        Self { ssh: Vec::new(), sudo }
    }

    /// `bastions` are those that the inventory names, outermost first: OpenSSH finds any others as quorate did.
    pub fn remote(host: &Destination, bastions: &[(Destination, &Settings)], sudo: bool, terminal: bool) -> Self {
        let mut ssh = ssh(host, host.key.as_deref());
        ssh.extend(host.arguments.iter().cloned());
        ssh.extend(jump(bastions));
        ssh.extend(terminal.then(|| "-t".into()));
        ssh.push(host.user_and_host());
        Self { ssh, sudo }
    }

    pub fn running(&self, command: &[&str]) -> String {
        let command = self.sudo.then_some("sudo").into_iter().chain(command.iter().copied());
        if self.ssh.is_empty() {
            return quote_all(command);
        }
        // Quoted once for the operator's shell and once for the host's.
        let words: Vec<String> = command.map(|word| readable(&super::quote(word))).collect();
        format!("{} {}", quote_all(&self.ssh), words.join(" "))
    }
}

/// Double quotes where they are as safe, since single quotes within single quotes are hard to read.
fn readable(word: &str) -> String {
    if word.contains('\'') && !word.contains(['"', '$', '`', '\\', '!']) {
        format!("\"{word}\"")
    } else {
        super::quote(word)
    }
}

fn ssh(destination: &Destination, key: Option<&Path>) -> Vec<String> {
    let options = [
        ("-F", destination.config.as_ref().map(|path| path.display().to_string())),
        ("-i", key.map(|path| path.display().to_string())),
        ("-p", destination.port.map(|port| port.to_string())),
    ];
    let options = options.into_iter().filter_map(|(flag, value)| Some([flag.into(), value?])).flatten();
    std::iter::once("ssh".into()).chain(options).collect()
}

/// `-J` does not pass `-i` on, so a bastion that may need the host's key takes a ProxyCommand.
fn jump(bastions: &[(Destination, &Settings)]) -> Vec<String> {
    let Some(((last, settings), before)) = bastions.split_last() else { return Vec::new() };
    if bastions.iter().all(|(_, settings)| settings.inherited_key.is_none()) {
        let hops: Vec<String> = bastions.iter().map(|(bastion, _)| bastion.to_string()).collect();
        return vec!["-J".into(), hops.join(",")];
    }
    let command = quote_all([ssh(last, settings.inherited_key.as_deref()), jump(before)].concat()).replace('%', "%%");
    vec!["-o".into(), format!("ProxyCommand={command} -W \"[%h]:%p\" {}", super::quote(&last.user_and_host()))]
}
