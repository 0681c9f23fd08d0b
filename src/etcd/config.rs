//! A member's configuration: as a value, and as the files that hold it.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr},
};

use aws_lc_rs::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Url, layout};
use crate::{
    error::Result,
    host::{Address, Arch, Facts, File},
    templates::render,
};

/// quorate sets or forbids these keys of etcd's config file, so `etcd.config` cannot have them.
pub const RESERVED_KEYS: &[&str] = &[
    "name",
    "data-dir",
    "wal-dir",
    "listen-peer-urls",
    "listen-client-urls",
    "listen-metrics-urls",
    "initial-advertise-peer-urls",
    "advertise-client-urls",
    "initial-cluster",
    "initial-cluster-state",
    "initial-cluster-token",
    "client-transport-security",
    "peer-transport-security",
    "force-new-cluster",
    "strict-reconfig-check",
    "discovery",
    "discovery-srv",
    "discovery-token",
    "discovery-endpoints",
    "logger",
];

/// These keys name files and addresses of the real member, so a trial of the config must leave them out.
pub const UNTRIED_KEYS: [&str; 4] = ["log-outputs", "enable-log-rotation", "listen-client-http-urls", "auth-token"];

const CHECKSUM: &str = "# `quorate status` tells an edit by this checksum of the settings: ";

/// The unit logs this text when it refuses to start a member that has lost its data.
pub const NO_DATA: &str = "this member has no data";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Config {
    pub settings: Settings,
    pub bootstrap: Bootstrap,
}

/// The part of the config that etcd reads at every start. A change to it needs a restart.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Settings {
    pub name: String,
    pub data_dir: String,
    pub ip: IpAddr,
    pub advertise: Address,
    pub client_port: u16,
    pub peer_port: u16,
    pub metrics_port: Option<u16>,
    /// All keys that are not reserved.
    pub tuning: BTreeMap<String, Value>,
    /// The URLs of an adopted member, unless they are those that follow from the fields above.
    pub other_urls: Option<Urls>,
    /// True only half-way through the adoption of a cluster whose peers speak plain HTTP.
    pub has_plain_peer_url: bool,
}

/// Where a member serves clients and metrics.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Urls {
    pub listen_client: Vec<Url>,
    pub advertise_client: Vec<Url>,
    pub listen_metrics: Vec<Url>,
}

/// The part of the config that etcd reads only when it starts without data. A change to it needs no restart.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Bootstrap {
    /// Each member's name by its peer URL.
    pub peers: BTreeMap<Url, String>,
    pub token: String,
    /// With a sealed config, etcd can join a cluster but can never create one.
    pub sealed: bool,
}

/// Lays the inventory's `etcd.config` over quorate's defaults. The defaults make etcd 3.4 to 3.7 behave alike, and keep
/// the history from growing without end where no Kubernetes compacts it.
pub fn tuning(config: &BTreeMap<String, Value>) -> BTreeMap<String, Value> {
    let mut tuning = BTreeMap::from([
        ("pre-vote".into(), json!(true)),
        ("enable-grpc-gateway".into(), json!(true)),
        ("auto-compaction-mode".into(), json!("periodic")),
        ("auto-compaction-retention".into(), json!("8h")),
    ]);
    tuning.extend(config.clone());
    tuning
}

impl Settings {
    pub fn peer_url(&self) -> Url {
        Url::new(self.has_plain_peer_url, &self.advertise, self.peer_port)
    }

    pub fn client_url(&self) -> Url {
        Url::endpoint_among(self.urls().advertise_client).unwrap_or(Url::https(&self.advertise, self.client_port))
    }

    pub fn urls(&self) -> Urls {
        self.other_urls.clone().unwrap_or_else(|| self.usual_urls())
    }

    /// Returns the URLs of a member that quorate has installed.
    pub(super) fn usual_urls(&self) -> Urls {
        let (ip, loopback) = (Address::Ip(self.ip), Address::Ip(Ipv4Addr::LOCALHOST.into()));
        let mut listen_client = vec![Url::https(&ip, self.client_port), Url::https(&loopback, self.client_port)];
        listen_client.dedup();
        Urls {
            listen_client,
            advertise_client: vec![Url::https(&self.advertise, self.client_port)],
            listen_metrics: Vec::from_iter(self.metrics_port.map(|port| Url::new(true, &ip, port))),
        }
    }

    /// Sets the URLs, and the ports that follow from them.
    #[must_use]
    pub fn with_urls(mut self, urls: Urls) -> Self {
        let port = |url: &Url| Some(url.address_and_port()?.1);
        self.client_port =
            Url::endpoint_among(urls.advertise_client.clone()).as_ref().and_then(port).unwrap_or(self.client_port);
        self.metrics_port = urls.listen_metrics.first().and_then(port);
        Self { other_urls: (urls != self.usual_urls()).then_some(urls), ..self }
    }

    pub fn plain_client_urls(&self) -> Vec<Url> {
        self.urls().listen_client.into_iter().filter(Url::is_plain).collect()
    }

    /// Reads the data folder back from what `unit_file` wrote.
    pub fn data_dir_of_unit(unit: &str) -> Option<&str> {
        unit.lines().find_map(|line| line.strip_prefix("RequiresMountsFor="))
    }

    pub fn unit_file(&self, host: &Facts) -> Result<File> {
        let values = json!({
            "data_dir": self.data_dir,
            "permit": layout::start_permit(&self.data_dir),
            "no_data": NO_DATA,
            "serves_plain_http": !self.plain_client_urls().is_empty(),
            "bin_dir": host.bin_dir.as_str(),
            "arm64": host.arch() == Some(Arch::Arm64),
            "in_home": self.data_dir.starts_with("/home/") || self.data_dir.starts_with("/root/"),
        });
        Ok(File::public(layout::UNIT_FILE, render(include_str!("../../templates/etcd.service"), &values)?))
    }
}

impl Config {
    /// Returns true if the text begins with the comment that quorate puts above every config.
    pub fn has_header(text: &str) -> bool {
        text.starts_with("# Written by quorate.")
    }

    pub fn file(&self) -> Result<File> {
        let Self { settings, bootstrap } = self;
        let urls = settings.urls();
        let peers: Vec<String> = bootstrap.peers.iter().map(|(url, name)| format!("{name}={url}")).collect();
        let entry = |(key, value): (&String, &Value)| {
            let plain =
                key.contains('-') && key.split('-').all(|w| !w.is_empty() && w.bytes().all(|c| c.is_ascii_lowercase()));
            json!({"key": key, "plain": plain, "value": value})
        };
        let values = json!({
            "name": settings.name,
            "data_dir": settings.data_dir,
            "listen_peer": Url::new(settings.has_plain_peer_url, &settings.ip.into(), settings.peer_port),
            "listen_client": Url::join(&urls.listen_client),
            "listen_metrics": Url::join(&urls.listen_metrics),
            "peer_url": settings.peer_url(),
            "client_url": Url::join(&urls.advertise_client),
            "serves_plain_http": !settings.plain_client_urls().is_empty(),
            "peers": peers.join(","),
            "sealed": bootstrap.sealed,
            "token": bootstrap.token,
            "tuning": settings.tuning.iter().map(entry).collect::<Vec<_>>(),
        });
        let text = render(include_str!("../../templates/etcd.yaml"), &values)?;
        Ok(File::public(layout::CONFIG, format!("{}\n\n{}\n", text.trim_end(), checksum_line(&text))))
    }

    /// Returns true if a key or a value differs from what quorate wrote. The file of an older quorate does not tell.
    pub fn is_edited(text: &str) -> bool {
        text.lines().find(|line| line.starts_with(CHECKSUM)).is_some_and(|line| line.trim_end() != checksum_line(text))
    }

    /// Returns the settings in the text of a config. One that the inventory can set has the inventory's name.
    pub fn settings_in(text: &str) -> Option<impl Iterator<Item = (String, Value)>> {
        let named = |(key, value): (String, Value)| match key.as_str() {
            "data-dir" => ("etcd.data_dir".into(), value),
            reserved if RESERVED_KEYS.contains(&reserved) => (key, value),
            _ => (format!("etcd.config.{key}"), value),
        };
        Some(keys(text)?.into_iter().filter(|(key, _)| !key.starts_with("initial-cluster")).map(named))
    }

    /// Reads back what `file` wrote, also after edits by hand, as long as the keys that quorate needs are there.
    pub fn parse(text: &str) -> Option<Self> {
        let mut keys = keys(text)?;
        let text = |key: &str| keys.get(key).and_then(Value::as_str);
        let first_url = |key: &str| Url::verbatim(text(key)?.split(',').next()?).address_and_port();
        let (advertise, peer_port) = first_url("initial-advertise-peer-urls")?;
        let peer = |peer: &str| peer.split_once('=').map(|(name, url)| (Url::verbatim(url), name.to_owned()));
        let bootstrap = Bootstrap {
            peers: text("initial-cluster")?.split(',').map(peer).collect::<Option<_>>()?,
            token: text("initial-cluster-token")?.into(),
            sealed: text("initial-cluster-state")? == "existing",
        };
        let settings = Settings {
            name: text("name")?.into(),
            data_dir: text("data-dir").filter(|dir| dir.starts_with('/'))?.into(),
            ip: first_url("listen-peer-urls")?.0.ip()?,
            advertise,
            client_port: first_url("advertise-client-urls")?.1,
            peer_port,
            metrics_port: None,
            tuning: BTreeMap::new(),
            other_urls: None,
            has_plain_peer_url: Url::verbatim(text("initial-advertise-peer-urls")?).is_plain(),
        };
        let urls = |key: &str| Url::split(text(key).unwrap_or_default());
        let settings = settings.with_urls(Urls {
            listen_client: urls("listen-client-urls"),
            advertise_client: urls("advertise-client-urls"),
            listen_metrics: urls("listen-metrics-urls"),
        });
        keys.retain(|key, _| !RESERVED_KEYS.contains(&key.as_str()));
        Some(Self { settings: Settings { tuning: keys, ..settings }, bootstrap })
    }

    /// Returns true if `text` has exactly the keys and values of this config. Comments and layout do not matter.
    pub fn matches(&self, text: &str) -> bool {
        self.file().is_ok_and(|file| keys(&file.content) == keys(text))
    }
}

fn checksum_line(text: &str) -> String {
    let sum = hex::encode(digest(&SHA256, json!(keys(text)).to_string().as_bytes()));
    format!("{CHECKSUM}{sum:.16}")
}

fn keys(text: &str) -> Option<BTreeMap<String, Value>> {
    serde_yaml::from_str(text).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn config(ip: &str, extra: (String, Value)) -> Config {
        let ip: IpAddr = ip.parse().unwrap();
        let settings = Settings {
            name: "no".into(),
            data_dir: "/var/lib/etcd".into(),
            ip,
            advertise: ip.into(),
            client_port: 2379,
            peer_port: 2380,
            metrics_port: Some(2381),
            tuning: tuning(&BTreeMap::from([extra])),
            other_urls: None,
            has_plain_peer_url: false,
        };
        let peers = BTreeMap::from([(settings.peer_url(), "no".into())]);
        Config { settings, bootstrap: Bootstrap { peers, token: "1e3".into(), sealed: true } }
    }

    #[test]
    fn ipv6_addresses_get_their_brackets() {
        let config = config("2001:db8::11", ("quota-backend-bytes".into(), json!(8_589_934_592_u64)));
        let text = config.file().unwrap().content;
        assert!(text.contains("initial-cluster: \"no=https://[2001:db8::11]:2380\"\n"), "{text}");
        assert_eq!(Config::parse(&text), Some(config));
    }

    #[test]
    fn an_edit_of_the_tls_settings_is_noticed_and_a_comment_is_not() {
        let config = config("192.0.2.11", ("log-outputs".into(), json!(["stderr"])));
        let text = config.file().unwrap().content;
        assert!(config.matches(&format!("# mine\n{text}")));
        assert!(!config.matches(&text.replace("client-cert-auth: true", "client-cert-auth: false")));
    }

    proptest! {
        #[test]
        fn any_key_and_text_stay_text(key in "x(?s).{0,12}", text in "(?s).{0,40}") {
            let config = config("192.0.2.11", (key, json!(text)));
            prop_assert_eq!(Config::parse(&config.file().unwrap().content), Some(config));
        }
    }
}
