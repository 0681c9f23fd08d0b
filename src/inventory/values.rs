//! Validates each kind of value. Every value that later enters a shell, a unit or a YAML file is checked here.

use std::{
    net::{IpAddr, Ipv6Addr},
    path::{Path, PathBuf},
    time::Duration,
};

use ipnet::IpNet;

use crate::{
    artifact::Source,
    etcd::Version,
    host::{Address, HostName},
};

type Checked<T> = Result<T, String>;

fn consists_of(text: &str, punctuation: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

/// Accepts any text that fits on one line.
pub fn single_line(text: &str) -> Checked<&str> {
    match text.chars().find(|&c| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}')) {
        Some(c) => Err(format!("it holds the control character {c:?}")),
        None if text.contains(char::REPLACEMENT_CHARACTER) => Err("it is not UTF-8: save the file as UTF-8".into()),
        None => Ok(text),
    }
}

pub fn cluster_name(text: &str) -> Checked<String> {
    if !consists_of(text, "._-") || text.starts_with(['.', '-']) || text.len() > 63 {
        return Err(format!("{text:?} is not a name: use up to 63 letters, digits, `.`, `_` and `-`"));
    }
    Ok(text.into())
}

pub fn member_name(text: &str) -> Checked<String> {
    text.parse::<HostName>().map(|name| name.to_string())
}

pub fn boolean(text: &str) -> Checked<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Ok(true),
        "false" | "no" | "off" => Ok(false),
        _ => Err(format!("{text:?} is neither true nor false")),
    }
}

pub fn positive(text: &str) -> Checked<u32> {
    text.parse().ok().filter(|&number| number > 0).ok_or_else(|| format!("{text:?} is not a whole number from 1 up"))
}

pub fn port(text: &str) -> Checked<u16> {
    // A leading zero is ambiguous: YAML 1.1 reads 022 as 18, and YAML 1.2 reads it as 22.
    let port = text.parse().ok().filter(|_| !text.starts_with(['0', '+']));
    port.ok_or_else(|| format!("{text:?} is not a port: use a number from 1 to 65535, without leading zeros"))
}

pub fn etcd_port(text: &str) -> Checked<u16> {
    match port(text)? {
        port @ ..1024 => Err(format!("etcd does not run as root, so it cannot listen on {port}: use 1024 or above")),
        port => Ok(port),
    }
}

pub fn duration(text: &str) -> Checked<Duration> {
    const TEN_YEARS: Duration = Duration::from_secs(3650 * 86_400);
    let span = humantime::parse_duration(text).ok().filter(|span| *span <= TEN_YEARS);
    span.ok_or_else(|| format!("{text:?} is not a duration of up to ten years: write it like 30s, 5m or 6h"))
}

/// Parses the time between two runs of a systemd timer.
pub fn interval(text: &str) -> Checked<Duration> {
    let span = Some(duration(text)?).filter(|span| span.as_secs() > 0 && span.subsec_nanos() == 0);
    span.ok_or_else(|| format!("{text:?} is not a whole number of seconds from 1 up"))
}

pub fn ip(text: &str) -> Checked<IpAddr> {
    match text.parse::<Address>().ok().as_ref().and_then(Address::ip) {
        Some(ip) => unicast(ip),
        None if text.parse::<IpNet>().is_ok() => Err(format!("{text:?} is a network: leave out the `/` and the rest")),
        None => Err(format!("{text:?} is not an IP address: etcd can listen only on an IP address")),
    }
}

fn unicast(ip: IpAddr) -> Checked<IpAddr> {
    match ip.to_canonical() {
        IpAddr::V6(v6) if v6.is_unicast_link_local() => {
            Err(format!("{ip} is link-local, so it cannot be used in a URL"))
        }
        ip if ip.is_unspecified() || ip.is_multicast() || ip == IpAddr::from([255; 4]) => {
            Err(format!("{ip} is not the address of one host"))
        }
        ip => Ok(ip),
    }
}

/// Parses an IP address or a DNS name at which others can reach one host.
pub fn reachable_address(text: &str) -> Checked<Address> {
    match text.parse()? {
        Address::Ip(ip) => unicast(ip).map(Address::Ip),
        Address::Name(name) if name.starts_with('*') => Err(format!("{text:?} is a wildcard, not one host")),
        name => Ok(name),
    }
}

/// Parses the address that SSH connects to: an IP address, a DNS name, or an alias from the ssh config. An alias keeps
/// its case, because ssh matches it exactly.
pub fn ssh_address(text: &str) -> Checked<String> {
    let is_zoned = |(ip, zone): (&str, &str)| ip.parse::<Ipv6Addr>().is_ok() && consists_of(zone, "._-");
    match text.parse() {
        Ok(Address::Ip(ip)) => Ok(ip.to_string()),
        Ok(Address::Name(name)) if !name.starts_with('*') => {
            Ok(if text.contains('.') { text.to_ascii_lowercase() } else { text.into() })
        }
        _ if text.split_once('%').is_some_and(is_zoned) => Ok(text.into()),
        _ if text.contains('@') || split_port(text).1.is_some() => {
            Err(format!("{text:?} holds a user or a port: give only the address here, and set those separately"))
        }
        _ => Err(format!("{text:?} is neither an IP address nor a host's name")),
    }
}

/// Checks a user name. `@` and `\` are allowed, because directory services use names such as `ops@corp` and `CORP\ops`.
pub fn user(text: &str) -> Checked<String> {
    if !consists_of(text, "._-@\\") || text.starts_with('-') || text.ends_with('\\') || text.len() > 255 {
        return Err(format!("{text:?} is not a user name: use letters, digits, `.`, `_`, `-`, `@` and `\\`"));
    }
    Ok(text.into())
}

/// Splits `host:port` and `[v6]:port`. A bare IPv6 address has no port.
fn split_port(text: &str) -> (&str, Option<&str>) {
    match text.rsplit_once(':') {
        Some((host, port)) if !host.contains(':') || host.ends_with(']') => (host, Some(port)),
        _ => (text, None),
    }
}

/// Parses a bastion, which is `[user@]host[:port]` or several of those joined by commas.
pub fn bastion(text: &str) -> Checked<String> {
    let hop = |hop: &str| {
        let (login, rest) = hop.trim().rsplit_once('@').map_or((None, hop.trim()), |(login, rest)| (Some(login), rest));
        let (host, number) = split_port(rest);
        Ok(proxy_jump(login.map(user).transpose()?, &ssh_address(host)?, number.map(port).transpose()?))
    };
    Ok(text.split(',').map(hop).collect::<Checked<Vec<_>>>()?.join(","))
}

/// Formats one hop in the form that ssh's ProxyJump takes.
pub fn proxy_jump(user: Option<String>, address: &str, port: Option<u16>) -> String {
    let user = user.map(|user| user + "@").unwrap_or_default();
    let port = port.map(|port| format!(":{port}")).unwrap_or_default();
    if address.contains(':') { format!("{user}[{address}]{port}") } else { format!("{user}{address}{port}") }
}

/// Parses `host` or `host:port`.
pub fn endpoint(text: &str) -> Checked<String> {
    if text.contains("://") {
        return Err("write `host` or `host:port`, not a URL".into());
    }
    let (host, number) = split_port(text);
    let host = reachable_address(host)?;
    Ok(number.map(port).transpose()?.map_or_else(|| host.to_string(), |port| host.with_port(port)))
}

/// Parses an image registry, `host[:port][/path]`, as it appears at the start of an image's name.
pub fn registry(text: &str) -> Checked<String> {
    let text = text.trim_end_matches('/');
    let (host, path) = text.split_once('/').unwrap_or((text, "library"));
    if text.contains("://") || !path.split('/').all(|part| consists_of(part, "._-")) {
        return Err("write the registry as `host[:port][/path]`, as at the start of an image's name".into());
    }
    endpoint(host).map(|_| text.to_ascii_lowercase())
}

/// Resolves a path on the controller. A relative path starts at `base`, and `~` is the home folder.
pub fn local_path(text: &str, base: &Path) -> Checked<PathBuf> {
    let home = || dirs::home_dir().ok_or("`~` stands for the home folder, which is unknown: set HOME");
    match single_line(text)?.strip_prefix('~') {
        None if text.is_empty() => Err("the path is empty".into()),
        None if text.contains("://") => Err("write a path, not a URL".into()),
        None => Ok(base.join(text).components().collect()),
        Some(rest) if rest.is_empty() || rest.starts_with('/') => Ok(home()?.join(rest.trim_start_matches('/'))),
        Some(_) => Err(format!("{text:?} is in another user's home: write the whole path")),
    }
}

/// Checks a program on the hosts with its arguments, and quotes each word, so that no shell finds more in them.
pub fn host_command(text: &str) -> Checked<String> {
    let words = shlex::split(single_line(text)?).ok_or("a quotation mark is not closed")?;
    if !words.first().is_some_and(|program| program.starts_with('/')) {
        return Err("start with the absolute path of a program on the members, such as /usr/local/bin/ship".into());
    }
    if words.iter().any(|word| word.contains('$') || ["|", "||", "&&", ";", ">", ">>", "<"].contains(&word.as_str())) {
        return Err("no shell reads this command, and the snapshot's path is added as its last argument: put the rest in a script".into());
    }
    Ok(words.iter().map(|word| crate::ssh::quote(word)).collect::<Vec<_>>().join(" "))
}

/// Checks and normalises the path of a folder that quorate will own on the hosts.
pub fn host_folder(text: &str) -> Checked<String> {
    /// Data may not be kept in or under these folders, which belong to the system or are emptied at boot.
    const SYSTEM_FOLDERS: &str = "/bin /boot /dev /etc /lib /lib64 /proc /run /sbin /sys /tmp /usr/bin /usr/include /usr/lib \
        /usr/lib64 /usr/libexec /usr/local/bin /usr/local/sbin /usr/sbin /usr/share /var/run /var/tmp";
    /// These folders also hold other programs' data, so only a folder below them is allowed.
    const SHARED_FOLDERS: &str = "/ /home /media /mnt /opt /root /srv /usr /usr/local /var /var/backups /var/cache /var/lib \
        /var/local /var/log /var/opt /var/spool";

    if !text.starts_with('/') || !consists_of(text, "/._-+@") || text.len() > 200 {
        return Err(format!("{text:?} must be an absolute path of up to 200 letters, digits and `/._-+@`"));
    }
    let parts: Vec<&str> = text.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    if parts.contains(&"..") {
        return Err(format!("write {text:?} without `..`"));
    }
    let folder = format!("/{}", parts.join("/"));
    if let Some(tree) = SYSTEM_FOLDERS.split(' ').find(|tree| Path::new(&folder).starts_with(tree)) {
        return Err(format!(
            "{tree} belongs to the system: choose a folder under /var or /srv, or on a disk of its own"
        ));
    }
    if SHARED_FOLDERS.split(' ').any(|shared| shared == folder) {
        return Err(format!("{folder} is shared with other programs: name a folder within it"));
    }
    Ok(folder)
}

pub fn etcd_version(text: &str) -> Checked<Version> {
    match text.parse::<Version>()? {
        version @ Version { major: 3, minor: 4.., .. } => Ok(version),
        version => {
            Err(format!("etcd {version} is not supported: use 3.4 or a later 3.x, such as {}", Version::DEFAULT))
        }
    }
}

pub fn source(text: &str, base: &Path) -> Checked<Source> {
    match Source::parse(single_line(text)?, base) {
        // The URL is parsed in full only when it is used, so that a command that downloads nothing works without it.
        Source::Mirror(url) if url.contains(' ') || !url.contains("://") => Err("this is not a URL".into()),
        Source::Local(_) if text.contains("://") => Err("a mirror's URL starts with https:// or http://".into()),
        Source::Local(_) => local_path(text, base).map(Source::Local),
        mirror => Ok(mirror),
    }
}

pub fn calico_version(text: &str) -> Checked<String> {
    let version = text.parse::<Version>().ok().filter(|version| version.major == 3);
    version.map(String::from).ok_or_else(|| format!("{text:?} is not a version of Calico: write it like 3.32.1"))
}

pub fn pod_cidr(text: &str) -> Checked<IpNet> {
    let net: IpNet = text.parse().map_err(|_| format!("{text:?} is not one network: write it like 10.244.0.0/16"))?;
    // Calico hands out blocks of 64 addresses.
    let block = net.max_prefix_len() - 6;
    if net != net.trunc() {
        return Err(format!("{net} is an address within a network: did you mean {}?", net.trunc()));
    }
    if net.prefix_len() > block {
        return Err(format!("{net} is smaller than the /{block} that Calico gives each host"));
    }
    Ok(net)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folders_on_hosts_are_normalised_and_never_the_systems() {
        assert_eq!(host_folder("//srv/./etcd/").unwrap(), "/srv/etcd");
        assert_eq!(host_folder("/etcd").unwrap(), "/etcd");
        for bad in
            ["/", "/var/lib/", "/etc/etcd", "/srv/../etc", "srv/etcd", "/srv/a b", "/srv/%h", "/usr/share/x", "~/x"]
        {
            assert!(host_folder(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn an_ssh_address_keeps_only_the_case_of_an_alias() {
        let read = ["Node1.Example.COM", "MyAlias", "[2001:DB8::1]", "fe80::1%eth0"].map(|a| ssh_address(a).unwrap());
        assert_eq!(read, ["node1.example.com", "MyAlias", "2001:db8::1", "fe80::1%eth0"]);
        for bad in ["-oProxyCommand=x", "a b", "ops@a", "a:22", "192.0.2.011", "192.0.2", "*.a", ""] {
            assert!(ssh_address(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_bastion_is_a_chain_of_hops() {
        assert_eq!(bastion("me@corp@jump:2222, [2001:db8::1]:22").unwrap(), "me@corp@jump:2222,[2001:db8::1]:22");
        for bad in ["a,", "a:b", "$(x)@a", "-J"] {
            assert!(bastion(bad).is_err(), "{bad}");
        }
    }
}
