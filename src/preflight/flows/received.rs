//! Parses the output of `collect.sh`: what a host's listeners received, and what its kernel knows of their connections.

use std::{
    collections::BTreeMap,
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use crate::preflight::survey::Survey;

#[derive(Default)]
pub struct Received {
    log: String,
    /// Each token, with the remote address of the TCP connection over which the token arrived.
    peers: Vec<(String, SocketAddr)>,
    connections: BTreeMap<SocketAddr, Connection>,
}

#[derive(Default)]
struct Connection {
    unread: usize,
    /// The shortest round trip that the kernel has measured. Busy programs on either host cannot lengthen this figure.
    round_trip: Option<Duration>,
}

/// Parses an address as ss and systemd print it. IPv6 comes with or without brackets, and IPv4 may be mapped into IPv6.
fn socket_address(text: &str) -> Option<SocketAddr> {
    let (ip, port) = text.rsplit_once(':')?;
    let ip: IpAddr = ip.split('%').next()?.trim_matches(['[', ']']).parse().ok()?;
    Some(SocketAddr::new(ip.to_canonical(), port.parse().ok()?))
}

impl Received {
    pub fn parse(output: &str) -> Self {
        let mut survey = Survey::default();
        survey.read(output);
        let word_after = |line: &'_ str, key: &str| {
            line.split_once(key).and_then(|(_, rest)| rest.split(' ').next()).map(str::to_owned)
        };
        // The listener logs a connection and then the process that it starts for that connection. The process logs the
        // token.
        let (mut latest, mut by_process, mut tokens) = (None, BTreeMap::new(), Vec::new());
        for line in survey.lines("log") {
            if let Some(peer) = word_after(line, "Connection from ") {
                latest = socket_address(&peer);
            } else if let Some(pid) = word_after(line, " as PID ") {
                by_process.extend(latest.take().map(|peer| (pid.trim_end_matches('.').to_owned(), peer)));
            } else if let Some(pid) = word_after(line, "heard ") {
                tokens.extend(line.rsplit(' ').next().map(|token| (token.to_owned(), pid)));
            }
        }
        let peers = tokens.into_iter().filter_map(|(token, pid)| Some((token, *by_process.get(&pid)?))).collect();

        let connection = |entry: &str| {
            let mut words = entry.split_whitespace();
            let (unread, peer) = (words.nth(1)?.parse().ok()?, socket_address(words.nth(2)?)?);
            let millis = words.find_map(|word| word.strip_prefix("minrtt:")?.parse::<f64>().ok());
            let round_trip = millis.and_then(|millis| Duration::try_from_secs_f64(millis / 1e3).ok());
            Some((peer, Connection { unread, round_trip }))
        };
        let connections = survey.text("connections").replace("\n\t", " ").lines().filter_map(connection).collect();
        Self { log: survey.text("log").into(), peers, connections }
    }

    pub fn has(&self, token: &str) -> bool {
        self.log.contains(token)
    }

    fn peers(&self, token: &str) -> impl Iterator<Item = &SocketAddr> {
        self.peers.iter().filter(move |(own, _)| own == token).map(|(_, peer)| peer)
    }

    pub fn source(&self, token: &str) -> Option<IpAddr> {
        self.peers(token).next().map(SocketAddr::ip)
    }

    /// Returns the largest number of bytes that followed the token on any one connection.
    pub fn bytes_after(&self, token: &str) -> Option<usize> {
        self.peers(token).filter_map(|peer| self.connections.get(peer)).map(|connection| connection.unread).max()
    }

    pub fn round_trip(&self, is_source: impl Fn(IpAddr) -> bool) -> Option<Duration> {
        self.connections.iter().filter(|(peer, _)| is_source(peer.ip())).filter_map(|(_, own)| own.round_trip).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_are_matched_with_their_connections_in_any_order() {
        let received = Received::parse(
            "\n==> log <==\n\
             Connection from 192.0.2.12:4001 to 192.0.2.11:2380\n\
             heard 51 <13>1 - - quorate - - - n-1.\n\
             Spawned sh (sh -c printf \"heard %s\") as PID 51.\n\
             <13>1 - - quorate - - - n-3.Connection from [2001:db8::13]:4002 to [2001:db8::11]:2380\n\
             Spawned 'sh -c ...' as PID 52.\n\
             heard 52 <13>1 - - quorate - - - n-2.\n\
             \n==> connections <==\n\
             CLOSE-WAIT 10026 0 192.0.2.11:2380 192.0.2.12:4001\n\t cubic rtt:9/1 minrtt:0.25 snd_wnd:1\n\
             ESTAB 0 0 [2001:db8::11]:2380 [2001:db8::13]:4002\n\t cubic\n",
        );
        assert_eq!((received.source("n-1."), received.bytes_after("n-1.")), ("192.0.2.12".parse().ok(), Some(10026)));
        assert_eq!((received.source("n-2."), received.bytes_after("n-2.")), ("2001:db8::13".parse().ok(), Some(0)));
        assert_eq!(received.round_trip(|ip| ip.is_ipv4()), Some(Duration::from_micros(250)));
        assert!(received.has("n-3.") && !received.has("n-4."));
    }
}
