//! What `adopt` has found, for people and as JSON.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    net::IpAddr,
};

use serde::Serialize;
use serde_json::Value;

use crate::{
    etcd::{ClusterId, Fate, Installer, MemberId, Url, Version},
    host::{Address, HostName},
    observe::{Machine, Observed},
    report::{count, list, table},
    secret::is_secret,
};

#[derive(Serialize)]
pub struct Findings {
    cluster_id: Option<ClusterId>,
    /// This is `None` for a cluster that was set up by hand.
    installer: Option<Installer>,
    members: Vec<FoundMember>,
    /// This is `None` where clients speak only plain HTTP.
    ca: Option<FoundCa>,
    auth: Option<bool>,
    clients: Vec<FoundClient>,
    settings: Vec<FoundSetting>,
}

#[derive(Serialize)]
struct FoundMember {
    host: HostName,
    name: Option<String>,
    id: Option<MemberId>,
    version: Option<Version>,
    unit: String,
    program: String,
    data_dir: String,
    peer_url: Option<Url>,
}

#[derive(Serialize)]
struct FoundCa {
    name: String,
    /// The host that has the CA's key, and the path there.
    key: Option<String>,
    further_cas: Vec<String>,
    /// The names in the server certificates.
    sans: BTreeSet<Address>,
}

#[derive(Serialize)]
struct FoundClient {
    address: IpAddr,
    connections: usize,
}

#[derive(Serialize)]
struct FoundSetting {
    name: String,
    values: Vec<FoundValue>,
    outcome: String,
}

#[derive(Serialize)]
struct FoundValue {
    host: HostName,
    /// This is null for a secret, and for a setting that quorate does not know, which may be one.
    value: Value,
}

impl Findings {
    /// Returns `None` where no member awaits its conversion.
    pub fn new(observed: &Observed) -> Option<Self> {
        let members: Vec<_> =
            observed.unadopted().filter_map(|(host, it)| FoundMember::new(observed, host, it)).collect();
        let installers = observed.unadopted().flat_map(|(_, machine)| &machine.etcd.other_installers);
        (!members.is_empty()).then(|| Self {
            cluster_id: observed.cluster_id,
            installer: installers.map(|(installer, _)| *installer).min(),
            members,
            ca: FoundCa::new(observed),
            auth: observed.auth.as_ref().map(|auth| auth.enabled),
            clients: clients(observed),
            settings: settings(observed),
        })
    }
}

impl FoundMember {
    fn new(observed: &Observed, host: &HostName, machine: &Machine) -> Option<Self> {
        let etcd = &machine.etcd;
        Some(Self {
            host: host.clone(),
            name: observed.member_on(host).map(|member| member.name.clone()),
            id: etcd.metadata.map(|data| data.member_id),
            version: etcd.version,
            unit: etcd.unit_name().into(),
            program: etcd.old_process()?.program.clone(),
            data_dir: etcd.data_dir.clone(),
            peer_url: etcd.peer_url(),
        })
    }
}

impl FoundCa {
    fn new(observed: &Observed) -> Option<Self> {
        let all =
            || observed.unadopted().filter_map(|(host, it)| Some((host, it.etcd.old_process()?.tls.client.as_ref()?)));
        let issuer = all().find_map(|(_, tls)| tls.issuer.as_ref())?;
        let further =
            all().flat_map(|(_, tls)| &tls.trusted).filter(|ca| *ca != issuer).map(|ca| ca.common_name.clone());
        Some(Self {
            name: issuer.common_name.clone(),
            key: all().find_map(|(host, tls)| Some(format!("{host}:{}", tls.issuer_key.as_ref()?.as_ref().ok()?))),
            further_cas: further.collect::<BTreeSet<_>>().into_iter().collect(),
            sans: all().filter_map(|(_, tls)| tls.certificate.as_ref()).flat_map(|cert| cert.sans.clone()).collect(),
        })
    }
}

fn clients(observed: &Observed) -> Vec<FoundClient> {
    let mut total = BTreeMap::<IpAddr, usize>::new();
    for (address, number) in observed.unadopted().filter_map(|(_, it)| it.etcd.old_process()).flat_map(|it| &it.clients)
    {
        *total.entry(*address).or_default() += number;
    }
    total.into_iter().map(|(address, connections)| FoundClient { address, connections }).collect()
}

fn settings(observed: &Observed) -> Vec<FoundSetting> {
    let mut settings = BTreeMap::<(&str, String), Vec<FoundValue>>::new();
    for (host, machine) in observed.unadopted() {
        let Some((launch, version)) = machine.etcd.old_launch().zip(machine.etcd.version) else { continue };
        for (name, value, fate) in launch.fates(version) {
            let (value, outcome) = match fate {
                Fate::Becomes(key, _) if key == name => (value, "carried over into etcd's config file".into()),
                Fate::Becomes(key, _) => (value, format!("carried over as {key}")),
                Fate::Kept => (value, "kept".into()),
                Fate::Dropped(why) => (value, format!("left out: {why}")),
                Fate::Unknown => (&Value::Null, format!("left out: etcd {version} has no such setting")),
                Fate::Blocks(why) => (value, format!("cannot be carried over: {why}")),
            };
            let value = if is_secret(name, &value.to_string()) { &Value::Null } else { value };
            settings.entry((name, outcome)).or_default().push(FoundValue { host: host.clone(), value: value.clone() });
        }
    }
    settings.into_iter().map(|((name, outcome), values)| FoundSetting { name: name.into(), values, outcome }).collect()
}

impl FoundSetting {
    fn describe(&self) -> String {
        let mut values = self.values.iter().map(|found| &found.value);
        match values.next().filter(|first| values.all(|value| value == *first)) {
            None => format!("{} (by host)", self.name),
            Some(Value::Null) => self.name.clone(),
            Some(Value::String(text)) => format!("{}={text}", self.name),
            Some(other) => format!("{}={other}", self.name),
        }
    }
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let installer = self.installer.map_or("hand".into(), |installer| installer.to_string());
        writeln!(f, "Found the cluster {}, installed by {installer}:", or_dash(self.cluster_id))?;
        let head = ["", "HOST", "NAME", "ID", "VERSION", "UNIT", "DATA", "PEER URL"].map(String::from).to_vec();
        let row = |it: &FoundMember| {
            let (name, id, version) = (or_dash(it.name.as_ref()), or_dash(it.id), or_dash(it.version));
            let (unit, data_dir, peer_url) = (it.unit.clone(), it.data_dir.clone(), or_dash(it.peer_url.as_ref()));
            vec![String::new(), it.host.to_string(), name, id, version, unit, data_dir, peer_url]
        };
        writeln!(f, "{}\n", table(&[head].into_iter().chain(self.members.iter().map(row)).collect::<Vec<_>>()))?;
        if let Some(ca) = &self.ca {
            writeln!(f, "The CA is {:?}, and its key is at {}.", ca.name, ca.key.as_deref().unwrap_or("no member"))?;
            writeln!(f, "The server certificates keep these names: {}.", list(&ca.sans))?;
            if !ca.further_cas.is_empty() {
                writeln!(f, "These further CAs stay trusted: {}.", list(&ca.further_cas))?;
            }
        } else {
            writeln!(f, "No CA for clients was found.")?;
        }
        writeln!(f, "Auth is {}.", self.auth.map_or("unknown", |is_on| if is_on { "on" } else { "off" }))?;
        let clients = self.clients.iter().map(|it| format!("{} ({})", it.address, count(it.connections, "connection")));
        writeln!(
            f,
            "Connected clients, etcd's own gateway among them: {}.",
            or_dash(Some(list(clients)).filter(|it| !it.is_empty()))
        )?;

        let mut by_outcome = BTreeMap::<&str, Vec<String>>::new();
        self.settings.iter().for_each(|it| by_outcome.entry(&it.outcome).or_default().push(it.describe()));
        by_outcome
            .iter()
            .try_for_each(|(outcome, settings)| writeln!(f, "\nSettings {outcome}\n  {}", settings.join("\n  ")))
    }
}
