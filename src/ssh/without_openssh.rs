//! Stands in for `ssh -G` on a controller that has no OpenSSH client.
//!
//! This covers only what `docs/ssh.md` promises, and is not meant to grow. Any other setting needs OpenSSH.

use super::settings::Destination;

/// Returns the options that `ssh -G` would print if there were no ssh config.
pub fn options(destination: &Destination) -> Vec<(String, String)> {
    let mut options = Vec::new();
    options.extend(destination.user.clone().map(|user| ("user".into(), user)));
    options.extend(destination.port.map(|port| ("port".into(), port.to_string())));
    let mut arguments = destination.arguments.iter().map(String::as_str);
    while let Some(argument) = arguments.next() {
        let Some((flag @ ("-o" | "-l" | "-p" | "-i" | "-J"), joined)) = argument.split_at_checked(2) else {
            continue;
        };
        let value = if joined.is_empty() { arguments.next().unwrap_or_default() } else { joined };
        let (name, value) = match flag {
            "-l" => ("user", value),
            "-p" => ("port", value),
            "-i" => ("identityfile", value),
            "-J" => ("proxyjump", value),
            _ => value.split_once(['=', ' ']).unwrap_or((value, "")),
        };
        options.push((name.to_lowercase(), value.trim_start_matches(['=', ' ']).into()));
    }
    let defaults = [
        ("identityfile", "~/.ssh/id_rsa"),
        ("identityfile", "~/.ssh/id_ecdsa"),
        ("identityfile", "~/.ssh/id_ed25519"),
        ("userknownhostsfile", "~/.ssh/known_hosts"),
        ("globalknownhostsfile", "/etc/ssh/ssh_known_hosts"),
    ];
    options.extend(defaults.map(|(name, value)| (name.into(), value.into())));
    options
}
