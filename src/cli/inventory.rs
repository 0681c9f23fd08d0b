//! `quorate inventory`: shows how the inventory was read.

use std::{fmt::Display, path::Path};

use serde_json::{Map, Value, json};

use crate::{
    artifact::Source,
    error::Result,
    inventory::{Calico, CalicoMode, Cluster, Etcd, Host, Kubernetes, Role},
    report::{Report, count, table},
    secret::without_arguments,
};

pub fn run(cluster: &Cluster, report: &Report) -> Result<()> {
    report.set("name", &cluster.name);
    report.set("hosts", cluster.hosts.iter().map(host).collect::<Vec<_>>());
    sections(cluster).iter().for_each(|(key, section)| report.set(key, section));
    report.set("warnings", &cluster.warnings);
    report.print(describe(cluster));
    Ok(())
}

pub fn describe(cluster: &Cluster) -> String {
    let members = count(cluster.hosts_with(Role::Etcd).count(), "etcd member");
    let title = format!("{}: {}, {members}", cluster.name, count(cluster.hosts.len(), "host"));
    format!("{title}\n\n{}\n\n{}", host_table(&cluster.hosts), settings_table(cluster, &sections(cluster)))
}

fn sections(cluster: &Cluster) -> [(&'static str, Value); 5] {
    [
        ("etcd", etcd(&cluster.etcd)),
        ("pki", pki(cluster)),
        ("calico", calico(&cluster.calico)),
        ("kubernetes", kubernetes(&cluster.kubernetes)),
        ("preflight", preflight(cluster)),
    ]
}

fn host(host: &Host) -> Value {
    let login = &host.login;
    json!({
        "name": host.name,
        "roles": host.roles,
        "address": address(host),
        "ip": host.ip,
        "advertise": host.advertise,
        "member_name": host.member_name,
        "local": login.local,
        "ssh": { "user": login.user, "port": login.port, "bastion": login.bastion },
    })
}

fn address(host: &Host) -> &str {
    host.address.as_deref().unwrap_or(host.name.as_str())
}

fn source(source: &Source) -> Option<String> {
    match source {
        Source::Official => None,
        Source::Mirror(url) => Some(without_credentials(url)),
        Source::Local(local) => Some(path(local)),
    }
}

fn etcd(etcd: &Etcd) -> Value {
    let shown = |(key, value): (&String, &Value)| {
        (key.clone(), if key.contains("password") { "(hidden)".into() } else { value.clone() })
    };
    let backup = etcd.backup.as_ref().map(|backup| {
        let (every, then) =
            (humantime::format_duration(backup.every).to_string(), backup.then.as_deref().map(without_arguments));
        json!({ "every": every, "keep": backup.keep, "dir": backup.dir, "then": then })
    });
    json!({
        "version": etcd.version,
        "source": source(&etcd.source),
        "data_dir": etcd.data_dir,
        "client_port": etcd.client_port,
        "peer_port": etcd.peer_port,
        "metrics_port": etcd.metrics_port,
        "auth": etcd.auth,
        "config": etcd.config.iter().map(shown).collect::<Map<_, _>>(),
        "backup": backup,
        "plain_http": etcd.plain_http,
        "unset_config": etcd.unset_config,
    })
}

/// Returns the URL without its login and its query. An invalid URL is hidden whole, because any part may be a password.
fn without_credentials(url: &str) -> String {
    crate::artifact::Url::parse(url).map_or_else(|| "(not a valid URL)".into(), |url| url.to_string())
}

fn pki(Cluster { pki, .. }: &Cluster) -> Value {
    json!({
        "ca_cert": pki.own_ca.as_ref().map(|ca| path(&ca.cert)),
        "ca_key": pki.own_ca.as_ref().map(|ca| path(&ca.key)),
        "wait": (!pki.wait.is_zero()).then(|| humantime::format_duration(pki.wait).to_string()),
        "sans": pki.sans,
        "further_cas": pki.further_cas,
    })
}

fn calico(calico: &Calico) -> Value {
    json!({
        "mode": calico.mode,
        "version": calico.version,
        "datastore": calico.datastore,
        "pod_cidr": calico.pod_cidr,
        "encapsulation": calico.encapsulation,
        "kubeconfig": calico.kubeconfig.as_deref().map(path),
        "source": calico.source.as_deref().map(path),
        "registry": calico.registry,
    })
}

fn kubernetes(kubernetes: &Kubernetes) -> Value {
    json!({
        "install": kubernetes.install,
        "version": kubernetes.version,
        "source": source(&kubernetes.source),
        "registry": kubernetes.registry,
        "endpoint": kubernetes.endpoint,
        "service_cidr": kubernetes.service_cidr,
        "ignore_preflight": kubernetes.ignore_preflight,
        // The values may hold secrets, so only the kinds are shown.
        "config": kubernetes.config.keys().collect::<Vec<_>>(),
    })
}

fn preflight(Cluster { preflight, .. }: &Cluster) -> Value {
    let flows = preflight.flows.iter().map(|flow| {
        json!({ "from": flow.from.to_string(), "to": flow.to.to_string(), "port": flow.port, "protocol": flow.protocol })
    });
    let ignore: Vec<_> = preflight.ignore.iter().map(ToString::to_string).collect();
    json!({ "ignore": ignore, "flows": flows.collect::<Vec<_>>() })
}

fn path(path: &Path) -> String {
    path.display().to_string()
}

/// Makes a table with one row for each host, and without the columns that no host fills.
fn host_table(hosts: &[Host]) -> String {
    fn cell(value: Option<&impl Display>) -> Option<String> {
        value.map(ToString::to_string)
    }
    type Column = (&'static str, fn(&Host) -> Option<String>);
    let mut columns: Vec<Column> = vec![
        ("HOST", |host| Some(host.name.to_string())),
        ("ROLES", |host| Some(host.roles.iter().map(Role::to_string).collect::<Vec<_>>().join(","))),
        ("ADDRESS", |host| Some(if host.login.local { "(this machine)" } else { address(host) }.into())),
        ("USER", |host| host.login.user.clone()),
        ("PORT", |host| cell(host.login.port.as_ref())),
        ("BASTION", |host| host.login.bastion.clone()),
        ("IP", |host| cell(host.ip.as_ref())),
        ("ADVERTISE", |host| cell(host.advertise.as_ref())),
        ("MEMBER", |host| host.member_name.clone()),
    ];
    columns.retain(|(_, value)| hosts.iter().any(|host| value(host).is_some()));
    let row = |host| columns.iter().map(|(_, value)| value(host).unwrap_or_else(|| "-".into())).collect();
    let titles = columns.iter().map(|(title, _)| (*title).to_owned()).collect();
    table(&std::iter::once(titles).chain(hosts.iter().map(row)).collect::<Vec<_>>())
}

/// Makes a table with one row for each setting that has a value and an effect.
fn settings_table(cluster: &Cluster, sections: &[(&str, Value)]) -> String {
    let mut rows = Vec::new();
    for (name, section) in sections {
        let off = *name == "calico" && cluster.calico.mode == CalicoMode::Off;
        for (key, value) in section.as_object().into_iter().flatten().filter(|(key, _)| !off || *key == "mode") {
            rows.push(vec![format!("{name}.{key}"), words(value)]);
        }
    }
    rows.retain(|row| !row.contains(&String::new()));
    table(&rows)
}

fn words(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(words).collect::<Vec<_>>().join(", "),
        Value::Object(map) => map.iter().map(|(key, v)| format!("{key}={}", words(v))).collect::<Vec<_>>().join(" "),
        other => other.to_string(),
    }
}
