//! What an adopted cluster keeps of its earlier settings. The members record it once, and the inventory overrides it.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Settings, Url, Urls};
use crate::{host::Address, pki::Certificate};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inherited {
    /// The keys of etcd's config file, as in `etcd.config`.
    pub config: BTreeMap<String, Value>,
    /// The data folder, if all members had the same.
    pub data_dir: Option<String>,
    pub client_port: u16,
    pub peer_port: u16,
    /// The CAs that the client port trusts beside the one that signs, in PEM.
    pub further_cas: String,
    /// What each member had for itself, by the address on which it listens to its peers.
    pub members: BTreeMap<IpAddr, InheritedByMember>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct InheritedByMember {
    #[serde(flatten)]
    pub urls: Urls,
    /// The names and addresses under which clients may dial the member.
    pub sans: BTreeSet<Address>,
}

impl Inherited {
    pub fn further_cas(&self) -> Vec<Certificate> {
        Certificate::parse_all(&self.further_cas)
    }

    /// Returns the names for the server certificate of the member at `ip`. A member that joins later gets those that all
    /// of the first members had, such as a load balancer's.
    pub fn sans(&self, ip: IpAddr) -> BTreeSet<Address> {
        let shared = || self.members.values().map(|it| it.sans.clone()).reduce(|all, next| &all & &next);
        self.members.get(&ip).map(|own| own.sans.clone()).or_else(shared).unwrap_or_default()
    }

    /// Adds the inherited URLs to a member's settings. Every address that served plain HTTP serves TLS too, and without
    /// `plain_http` only TLS.
    pub fn add_urls(&self, settings: Settings, plain_http: bool) -> Settings {
        let (Some(old), usual) = (self.urls_of(&settings), settings.usual_urls()) else { return settings };
        let adapt = |url: &Url| {
            let (address, port) = url.address_and_port()?;
            let port = if port == self.client_port { settings.client_port } else { port };
            Some(Url::new(plain_http && url.is_plain(), &address, port))
        };
        let mut advertise_client: Vec<Url> = old.advertise_client.iter().filter_map(adapt).collect();
        let is_local = |url: &Url| url.address().is_some_and(|address| address.is_loopback());
        if advertise_client.iter().all(is_local) && !settings.advertise.is_loopback() {
            advertise_client.extend(usual.advertise_client);
        }
        let listened = old.listen_client.iter().filter_map(adapt).flat_map(|url| [url.to_https(), url]);
        let listen_client = without_overlaps(usual.listen_client.into_iter().chain(listened).collect());
        let has_port = |port: u16| old.listen_metrics.iter().filter_map(Url::address_and_port).any(|it| it.1 == port);
        let listen_metrics =
            if settings.metrics_port.is_none_or(has_port) { old.listen_metrics } else { usual.listen_metrics };
        settings.with_urls(Urls { listen_client, advertise_client, listen_metrics })
    }

    /// A member that joins later serves where the first members do, on its own address.
    fn urls_of(&self, settings: &Settings) -> Option<Urls> {
        if let Some(own) = self.members.get(&settings.ip) {
            return Some(own.urls.clone());
        }
        let (model_ip, InheritedByMember { urls, .. }) = self.members.first_key_value()?;
        let relocate = |url: &Url| match url.address_and_port()? {
            (address, _) if address.is_loopback() || address.is_unspecified() => Some(url.clone()),
            (address, port) => {
                (address.ip() == Some(*model_ip)).then(|| Url::new(url.is_plain(), &settings.ip.into(), port))
            }
        };
        let is_plain = urls.advertise_client.iter().all(Url::is_plain);
        let own = Url::new(is_plain, &settings.ip.into(), self.client_port);
        Some(Urls {
            listen_client: urls.listen_client.iter().filter_map(relocate).chain([own]).collect(),
            advertise_client: vec![Url::new(is_plain, &settings.advertise, self.client_port)],
            listen_metrics: urls.listen_metrics.iter().filter_map(relocate).collect(),
        })
    }
}

/// Drops repeated URLs, and those whose port another URL opens on every address, because etcd could not bind both.
fn without_overlaps(mut urls: Vec<Url>) -> Vec<Url> {
    let sockets = urls.iter().filter_map(Url::address_and_port);
    let open_ports: Vec<u16> = sockets.filter(|(address, _)| address.is_unspecified()).map(|(_, port)| port).collect();
    let is_covered = |(address, port): (Address, u16)| !address.is_unspecified() && open_ports.contains(&port);
    let mut seen = BTreeSet::new();
    urls.retain(|url| !url.address_and_port().is_some_and(is_covered) && seen.insert(url.clone()));
    urls
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the URLs to listen on and to advertise for the member at `ip`, after 192.0.2.1 was adopted with these.
    fn urls(listen: &str, advertise: &str, ip: &str, plain_http: bool) -> [String; 2] {
        let urls =
            Urls { listen_client: Url::split(listen), advertise_client: Url::split(advertise), listen_metrics: vec![] };
        let members = [("192.0.2.1".parse().unwrap(), InheritedByMember { urls, sans: BTreeSet::new() })].into();
        let ip: IpAddr = ip.parse().unwrap();
        let settings = Settings {
            name: "a".into(),
            data_dir: "/var/lib/etcd".into(),
            ip,
            advertise: ip.into(),
            client_port: 2379,
            peer_port: 2380,
            metrics_port: None,
            tuning: BTreeMap::new(),
            other_urls: None,
            has_plain_peer_url: false,
        };
        let urls =
            Inherited { client_port: 2379, members, ..Inherited::default() }.add_urls(settings, plain_http).urls();
        [Url::join(&urls.listen_client), Url::join(&urls.advertise_client)]
    }

    #[test]
    fn a_listener_on_every_address_takes_the_place_of_the_usual_ones() {
        let on = |plain_http| urls("http://0.0.0.0:2379", "http://db.example.com:2379", "192.0.2.1", plain_http);
        assert_eq!(on(true), ["https://0.0.0.0:2379,http://0.0.0.0:2379", "http://db.example.com:2379"]);
        assert_eq!(on(false), ["https://0.0.0.0:2379", "https://db.example.com:2379"]);
    }

    #[test]
    fn a_later_member_serves_like_the_first_on_its_own_address() {
        let listen = "http://192.0.2.1:2379,http://198.51.100.1:2379,http://127.0.0.1:2379";
        assert_eq!(
            urls(listen, "http://198.51.100.1:2379", "192.0.2.4", true),
            [
                "https://192.0.2.4:2379,https://127.0.0.1:2379,http://192.0.2.4:2379,http://127.0.0.1:2379",
                "http://192.0.2.4:2379"
            ]
        );
    }

    #[test]
    fn a_member_that_served_only_its_own_host_opens_no_plain_port_to_others() {
        assert_eq!(
            urls("http://127.0.0.1:2379", "http://localhost:2379", "192.0.2.1", true),
            [
                "https://192.0.2.1:2379,https://127.0.0.1:2379,http://127.0.0.1:2379",
                "http://localhost:2379,https://192.0.2.1:2379"
            ]
        );
    }
}
