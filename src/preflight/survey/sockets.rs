//! Parses the output of `ss`, which shows the programs that listen on a host's ports.

use std::net::IpAddr;

use super::Survey;
use crate::preflight::needs::Port;

/// The name of the program behind a probe's TCP listener. The kernel cuts process names to 15 characters.
const PROBE: &str = "systemd-socket-";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Socket {
    pub port: Port,
    /// The bound address, or `None` for all addresses of both families.
    address: Option<IpAddr>,
    /// The name and id of the process that owns the socket. The kernel's own sockets have no process.
    pub process: Option<(String, u32)>,
    pub unit: Option<String>,
}

impl Socket {
    /// Returns whether this socket keeps another program from listening on `ip`.
    pub fn covers(&self, ip: IpAddr) -> bool {
        self.address.is_none_or(|own| own == ip || own.is_unspecified() && own.is_ipv4() == ip.is_ipv4())
    }

    /// Returns whether this socket is a listener of another preflight, which will end soon.
    pub fn is_probe(&self) -> bool {
        self.process.as_ref().is_some_and(|(name, _)| name == PROBE || name == "dd")
    }
}

impl Survey {
    /// Returns the listening sockets, or `None` if the host has no `ss`.
    pub fn sockets(&self) -> Option<Vec<Socket>> {
        (!self.lacks("ss")).then(|| self.lines("sockets").filter_map(|line| self.socket(line)).collect())
    }

    fn socket(&self, line: &str) -> Option<Socket> {
        let mut words = line.split_whitespace();
        let protocol = words.next()?.parse().ok()?;
        let (address, number) = words.nth(3)?.rsplit_once(':')?;
        let address = address.split('%').next()?.trim_matches(['[', ']']).parse::<IpAddr>().ok();
        let process = line.split_once("users:((\"").and_then(|(_, users)| {
            let (name, rest) = users.split_once("\",pid=")?;
            Some((name.to_owned(), rest.split(',').next()?.parse::<u32>().ok()?))
        });
        let unit = process.as_ref().and_then(|(_, pid)| {
            let mut groups = self.text(&format!("/proc/{pid}/cgroup")).split(['/', '\n']);
            groups.rfind(|group| group.ends_with(".service") || group.ends_with(".scope")).map(str::to_owned)
        });
        let port = Port { number: number.parse().ok()?, protocol };
        Some(Socket { port, address: address.map(|ip| ip.to_canonical()), process, unit })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_socket_is_in_the_way_only_on_its_own_addresses() {
        let survey = Survey::of(&[
            (
                "sockets",
                "tcp LISTEN 0 1 0.0.0.0:2380 0.0.0.0:* users:((\"my app\",pid=7,fd=3))\n\
                 tcp LISTEN 0 1 127.0.0.53%lo:2379 0.0.0.0:*\n\
                 tcp LISTEN 0 1 [::]:179 [::]:*\n\
                 tcp LISTEN 0 1 [::ffff:192.0.2.1]:179 *:*\n\
                 udp UNCONN 0 0 *:4789 *:*",
            ),
            ("/proc/7/cgroup", "0::/system.slice/app.service"),
        ]);
        let sockets = survey.sockets().unwrap();
        let covered: Vec<bool> = sockets.iter().map(|socket| socket.covers([192, 0, 2, 1].into())).collect();
        assert_eq!(covered, [true, false, false, true, true]);
        assert_eq!(
            (&sockets[0].process, sockets[0].unit.as_deref()),
            (&Some(("my app".into(), 7)), Some("app.service"))
        );
    }
}
