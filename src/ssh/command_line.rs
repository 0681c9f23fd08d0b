//! Builds the OpenSSH command with which the operator can reach a host in the same way as quorate did.

use std::path::Path;

use super::{
    script::quote_all,
    settings::{Destination, Settings},
};

pub struct CommandLine {
    /// The words of the `ssh` command. The list is empty if the host is the controller.
    ssh: Vec<String>,
    sudo: bool,
}

impl CommandLine {
    pub fn local(sudo: bool) -> Self {
        Self { ssh: Vec::new(), sudo }
    }

    /// `bastions` lists the bastions that the inventory names, outermost first. OpenSSH finds any others in the ssh
    /// config.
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
        // Each word is quoted twice: once for the operator's shell and once for the host's shell.
        let words: Vec<String> = command.map(|word| readable(&super::quote(word))).collect();
        format!("{} {}", quote_all(&self.ssh), words.join(" "))
    }
}

/// Quotes a word with double quotes where that is safe, because single quotes within single quotes are hard to read.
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

/// Returns the options that route `ssh` through the bastions. `-J` does not pass `-i` on, so a bastion that may need
/// the host's key is reached with a ProxyCommand.
fn jump(bastions: &[(Destination, &Settings)]) -> Vec<String> {
    let Some(((last, settings), before)) = bastions.split_last() else { return Vec::new() };
    if bastions.iter().all(|(_, settings)| settings.inherited_key.is_none()) {
        let hops: Vec<String> = bastions.iter().map(|(bastion, _)| bastion.to_string()).collect();
        return vec!["-J".into(), hops.join(",")];
    }
    let command = quote_all([ssh(last, settings.inherited_key.as_deref()), jump(before)].concat()).replace('%', "%%");
    vec!["-o".into(), format!("ProxyCommand={command} -W \"[%h]:%p\" {}", super::quote(&last.user_and_host()))]
}
