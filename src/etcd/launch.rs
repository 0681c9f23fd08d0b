//! The settings of an etcd that quorate did not start, and what becomes of each in quorate's config.

use std::{collections::BTreeMap, net::Ipv4Addr};

use serde_json::{Value, json};

use super::{ConfigKey, Url, Urls, ValueType, Version};
use crate::{host::Address, pki::TrustDomain};

/// What an etcd was started with.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Launch {
    /// The values by the names of their flags. Only a config file gives values other than text.
    values: BTreeMap<String, Value>,
    /// etcd exits on a flag that it does not know, but ignores an unknown variable or key.
    flags: Vec<String>,
    is_from_file: bool,
}

/// What adoption does with one setting.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fate {
    /// The setting becomes this key and value of the config file.
    Becomes(&'static str, Value),
    /// The setting names the member, its data or an address, and stays in force.
    Kept,
    /// The setting is left out, and the text says why that does no harm.
    Dropped(&'static str),
    /// The setting has no effect on this etcd, as far as quorate knows.
    Unknown,
    /// The text says why the setting cannot be carried over.
    Blocks(String),
}

/// The files of one trust domain, as etcd was given them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TlsFiles<'a> {
    pub cert: &'a str,
    pub key: &'a str,
    pub trusted_ca: Option<&'a str>,
}

const RETENTION: &str = "auto-compaction-retention";
const COMPACTION_MODE: &str = "auto-compaction-mode";

impl Launch {
    /// Reads the arguments without the program's name, and the entries of the environment.
    pub fn of_process(arguments: &[String], environment: &[String]) -> Self {
        let variables = environment.iter().filter_map(|entry| entry.strip_prefix("ETCD_")?.split_once('='));
        let named = variables.map(|(name, value)| (name.to_ascii_lowercase().replace('_', "-"), json!(value)));
        let mut launch = Self { values: named.collect(), ..Self::default() };
        let mut arguments = arguments.iter().peekable();
        while let Some(argument) = arguments.next() {
            // etcd takes no positional arguments, so a word that is no flag is the value of the flag before it.
            let is_value = |word: &&String| !word.starts_with('-') || word.parse::<i64>().is_ok();
            let flag = argument.trim_start_matches('-');
            let (name, value) =
                flag.split_once('=').unwrap_or_else(|| (flag, arguments.next_if(is_value).map_or("true", |it| it)));
            launch.values.insert(name.into(), json!(value));
            launch.flags.push(name.into());
        }
        launch.values.retain(|_, value| value != "");
        launch
    }

    /// Returns the path of the config file. Beside one, etcd ignores every other flag and variable.
    pub fn config_file(&self) -> Option<&str> {
        self.text("config-file")
    }

    pub fn of_config_file(text: &str) -> Option<Self> {
        let mut values: BTreeMap<String, Value> = serde_yaml::from_str(text).ok()?;
        for domain in TrustDomain::BOTH {
            let section = values.remove(domain.pick("client-transport-security", "peer-transport-security"));
            for (key, value) in section.iter().filter_map(Value::as_object).flatten() {
                let flag = match key.starts_with("allowed-") {
                    true => format!("{}-cert-{key}", domain.pick("client", "peer")),
                    false => format!("{}{key}", domain.pick("", "peer-")),
                };
                values.insert(flag, value.clone());
            }
        }
        values.retain(|_, value| ![Value::Null, json!(""), json!([])].contains(value));
        Some(Self { values, flags: Vec::new(), is_from_file: true })
    }

    fn text(&self, name: &str) -> Option<&str> {
        self.values.get(name)?.as_str()
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.values.get(name).is_some_and(is_true)
    }

    pub fn name(&self) -> &str {
        self.text("name").unwrap_or("default")
    }

    /// Returns the data folder, which may be relative to the working folder.
    pub fn data_dir(&self) -> String {
        self.text("data-dir").map_or_else(|| format!("{}.etcd", self.name()), str::to_owned)
    }

    pub fn listen_peer_urls(&self) -> Vec<Url> {
        self.listeners("listen-peer-urls", "http://localhost:2380")
    }

    pub fn peer_urls(&self) -> Vec<Url> {
        Url::split(self.text("initial-advertise-peer-urls").unwrap_or("http://localhost:2380"))
    }

    pub fn urls(&self) -> Urls {
        Urls {
            listen_client: self.listeners("listen-client-urls", "http://localhost:2379"),
            advertise_client: Url::split(self.text("advertise-client-urls").unwrap_or("http://localhost:2379")),
            listen_metrics: self.listeners("listen-metrics-urls", ""),
        }
    }

    /// etcd lets two URLs share a port only if they spell its address alike, so `localhost` becomes an address.
    fn listeners(&self, name: &str, default: &str) -> Vec<Url> {
        let spell = |url: Url| match url.address_and_port() {
            Some((Address::Name(name), port)) if name == "localhost" => {
                Url::new(url.is_plain(), &Address::Ip(Ipv4Addr::LOCALHOST.into()), port)
            }
            Some(_) | None => url,
        };
        Url::split(self.text(name).unwrap_or(default)).into_iter().map(spell).collect()
    }

    /// Returns true if any port of this domain speaks TLS.
    pub fn uses_tls(&self, domain: TrustDomain) -> bool {
        !domain.pick(self.urls().listen_client, self.listen_peer_urls()).iter().all(Url::is_plain)
    }

    pub fn tls_files(&self, domain: TrustDomain) -> Option<TlsFiles<'_>> {
        let path = |name: &str| self.text(&format!("{}{name}", domain.pick("", "peer-")));
        let files = TlsFiles { cert: path("cert-file")?, key: path("key-file")?, trusted_ca: path("trusted-ca-file") };
        self.uses_tls(domain).then_some(files)
    }

    /// Returns the paths of the keys with which etcd signs and checks tokens of the type JWT.
    pub fn jwt_keys(&self) -> impl Iterator<Item = &str> {
        let options = self.text("auth-token").unwrap_or_default().split(',');
        options.filter_map(|option| option.strip_prefix("pub-key=").or(option.strip_prefix("priv-key=")))
    }

    /// Returns each setting with its value and its fate.
    pub fn fates(&self, version: Version) -> impl Iterator<Item = (&str, &Value, Fate)> {
        self.values.iter().map(move |(name, value)| (name.as_str(), value, self.fate(name, value, version)))
    }

    /// Returns the keys of `etcd.config` with which etcd behaves as it does now.
    pub fn config(&self, version: Version) -> BTreeMap<String, Value> {
        // quorate would compact the history where this etcd keeps all of it.
        let mut config = BTreeMap::from([(RETENTION.to_owned(), json!("0"))]);
        for (_, _, fate) in self.fates(version) {
            let Fate::Becomes(key, value) = fate else { continue };
            match (config.get_mut(key), value) {
                (Some(Value::Object(options)), Value::Object(more)) => options.extend(more),
                (_, value) => drop(config.insert(key.into(), value)),
            }
        }
        config
    }

    fn fate(&self, name: &str, value: &Value, version: Version) -> Fate {
        let blocks = |why: &str| Fate::Blocks(why.into());
        match name {
            "name" | "data-dir" | "listen-client-urls" | "advertise-client-urls" | "listen-metrics-urls" => Fate::Kept,
            "listen-peer-urls" | "initial-advertise-peer-urls" => {
                Fate::Dropped("peers keep the address in the member list")
            }
            "force-new-cluster" if is_true(value) => blocks("the member would leave its cluster at its next start"),
            "wal-dir" => blocks("quorate keeps the raft log in the data folder"),
            "listen-client-http-urls" => blocks("quorate serves gRPC and HTTP on one port"),
            "peer-client-cert-file" => blocks("quorate gives a member one certificate for its peers"),
            "crl-file"
            | "client-crl-file"
            | "peer-crl-file"
            | "client-cert-allowed-cn"
            | "client-cert-allowed-hostname" => {
                blocks("without it, certificates would be let in that are refused today")
            }
            "cert-file" | "key-file" | "client-cert-file" | "client-key-file" => {
                Fate::Dropped("the member gets a new certificate from the same CA, with the same names")
            }
            "trusted-ca-file" | "client-cert-auth" | "auto-tls" => {
                Fate::Dropped("over TLS, a client needs a certificate from the same CAs")
            }
            _ if name.starts_with("peer-") || name.ends_with("peer-skip-client-san-verification") => {
                Fate::Dropped("the peers get a CA of their own")
            }
            _ if name.starts_with("initial-cluster") || name.starts_with("discovery") => {
                Fate::Dropped("etcd reads it only while it has no data")
            }
            _ if name.starts_with("proxy") || ["force-new-cluster", "unsupported-arch"].contains(&name) => {
                Fate::Dropped("it has no effect on this member")
            }
            "strict-reconfig-check" => Fate::Dropped("quorate leaves this check on"),
            "logger"
            | "log-output"
            | "log-outputs"
            | "log-format"
            | "enable-log-rotation"
            | "log-rotation-config-json" => Fate::Dropped("etcd logs to the journal, where quorate looks for causes"),
            RETENTION if self.is_from_file && version.minor < 6 && self.text(COMPACTION_MODE).is_none() => {
                Fate::Dropped("in a config file it has no effect without auto-compaction-mode")
            }
            _ => self.fate_of_tuning(name, value, version),
        }
    }

    fn fate_of_tuning(&self, name: &str, value: &Value, version: Version) -> Fate {
        let (key, value) = match name.strip_prefix("socket-").filter(|option| option.starts_with("reuse-")) {
            Some(option) => ("socket-options", json!({ option: is_true(value) })),
            None if name == "experimental-snapshot-catchup-entries" => {
                ("experimental-snapshot-catch-up-entries", value.clone())
            }
            None => (name, value.clone()),
        };
        match ConfigKey::named(key).filter(|key| key.is_read_by(version)) {
            Some(key) if key.value_type == ValueType::Bool => Fate::Becomes(key.name, is_true(&value).into()),
            Some(key) if key.name == "cipher-suites" => {
                let suites = key.value_type.convert(&value).and_then(with_suites_for_ecdsa);
                suites.map_or_else(Fate::Blocks, |suites| Fate::Becomes(key.name, suites))
            }
            Some(key) => {
                key.value_type.convert(&value).map_or_else(Fate::Blocks, |value| Fate::Becomes(key.name, value))
            }
            None if self.flags.iter().any(|flag| flag == name) => {
                Fate::Blocks(format!("the config file of etcd {version} has no such key that quorate knows"))
            }
            None => Fate::Unknown,
        }
    }
}

/// quorate's certificates have ECDSA keys, so a list of suites for RSA keys alone would shut out every client of TLS 1.2.
fn with_suites_for_ecdsa(suites: Value) -> Result<Value, String> {
    let names: Vec<&str> = suites.as_array().into_iter().flatten().filter_map(Value::as_str).collect();
    if names.iter().any(|name| name.contains("_ECDSA_")) || !names.iter().any(|name| name.contains("_RSA_")) {
        return Ok(suites);
    }
    let has_counterpart = |name: &&&str| name.contains("_ECDHE_RSA_") && !name.contains("3DES");
    let added: Vec<String> =
        names.iter().filter(has_counterpart).map(|name| name.replace("_RSA_", "_ECDSA_")).collect();
    if added.is_empty() {
        return Err("none of those suites works with the ECDSA keys of quorate's certificates".into());
    }
    Ok(names.into_iter().map(String::from).chain(added).collect())
}

/// These are the words that Go reads as true in a flag, and that YAML 1.1 does in a config file.
fn is_true(value: &Value) -> bool {
    let is_word = |text: &str| ["1", "t", "true", "y", "yes", "on"].contains(&text.to_ascii_lowercase().as_str());
    value.as_bool().unwrap_or(value.as_str().is_some_and(is_word))
}

#[cfg(test)]
mod tests {
    use super::*;

    const VERSION: Version = Version::v3(5, 30);

    fn launch(arguments: &str, environment: &str) -> Launch {
        let words = |text: &str| text.split_whitespace().map(str::to_owned).collect::<Vec<_>>();
        Launch::of_process(&words(arguments), &words(environment))
    }

    #[test]
    fn suites_for_rsa_keys_get_their_counterparts_or_block() {
        let config = launch("--cipher-suites=TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", "").config(VERSION);
        assert_eq!(config["cipher-suites"][1], "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256");
        let without_counterpart = launch("--cipher-suites=TLS_RSA_WITH_AES_128_GCM_SHA256", "");
        assert!(without_counterpart.fates(VERSION).all(|(.., fate)| matches!(fate, Fate::Blocks(_))));
    }

    #[test]
    fn yes_and_on_are_true_in_a_config_file() {
        let launch = Launch::of_config_file("enable-v2: yes\nenable-pprof: On\npre-vote: no").unwrap();
        assert_eq!(["enable-v2", "enable-pprof", "pre-vote"].map(|name| launch.is_on(name)), [true, true, false]);
    }

    #[test]
    fn flags_and_variables_get_the_types_of_the_config_file() {
        let launch = launch(
            "-enable-pprof --quota-backend-bytes -1 --cipher-suites=A,B --socket-reuse-port --socket-reuse-address=0",
            "ETCD_AUTO_COMPACTION_RETENTION=8 ETCD_PRE_VOTE=F ETCD_PROXY=off ETCD_WAL_DIR= ETCDCTL_API=3 \
             ETCD_EXPERIMENTAL_WATCH_PROGRESS_NOTIFY_INTERVAL=5s",
        );
        assert_eq!(
            json!(launch.config(VERSION)),
            json!({
                "enable-pprof": true,
                "quota-backend-bytes": -1,
                "cipher-suites": ["A", "B"],
                "socket-options": {"reuse-port": true, "reuse-address": false},
                "auto-compaction-retention": "8",
                "pre-vote": false,
                "experimental-watch-progress-notify-interval": 5_000_000_000_u64,
            })
        );
        assert!(launch.fates(VERSION).all(|(.., fate)| !matches!(fate, Fate::Blocks(_) | Fate::Unknown)));
    }

    #[test]
    fn an_unknown_flag_blocks_and_an_unknown_variable_does_not() {
        let launch = launch("--raft-read-timeout 9s", "ETCD_ROOT_PASSWORD=x");
        let fates: Vec<Fate> = launch.fates(VERSION).map(|(.., fate)| fate).collect();
        assert!(matches!(fates[..], [Fate::Blocks(_), Fate::Unknown]), "{fates:?}");
    }

    #[test]
    fn a_config_file_reads_like_the_flags_that_mean_the_same() {
        let text = "wal-dir:\nauto-compaction-retention: '8'\nlisten-peer-urls: https://localhost:2380\n\
                    peer-transport-security: { cert-file: a, key-file: b, allowed-cn: [] }\n";
        let launch = Launch::of_config_file(text).unwrap();
        assert_eq!(launch.tls_files(TrustDomain::Peer), Some(TlsFiles { cert: "a", key: "b", trusted_ca: None }));
        assert_eq!(launch.listen_peer_urls(), [Url::verbatim("https://127.0.0.1:2380")]);
        assert_eq!((launch.data_dir().as_str(), &launch.config(VERSION)[RETENTION]), ("default.etcd", &json!("0")));
        assert_eq!(launch.config(Version::v3(6, 0))[RETENTION], "8");
    }
}
