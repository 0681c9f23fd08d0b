//! Compares the settings and the files of a cluster as it is with those that a plan leads to.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{
    difference::{self, ByHost, Difference, flatten},
    etcd::{Config, layout},
    handoff::Handoff,
    host::File,
    kubernetes::Overrides,
    observe::{Machine, Observed},
    secret::without_arguments,
};

/// A cluster as it was observed, or as it is predicted to be.
#[derive(Clone, Copy)]
pub struct State<'a> {
    pub etcd: &'a Observed,
    pub handoff: &'a Handoff,
}

pub fn compare(before: State, after: State) -> Difference {
    let (old_files, new_files) = (files(before, before.etcd), files(after, before.etcd));
    Difference {
        settings: difference::of_settings(&settings(before, &old_files), &settings(after, &new_files)),
        files: difference::of_files(&old_files, &new_files),
    }
}

/// Returns the text of each file that a plan can change, except for certificates, keys and markers.
fn files(state: State, observed: &Observed) -> ByHost<String> {
    let mut files = ByHost::<String>::new();
    for (host, machine) in state.etcd.machines() {
        files.entry(Some(host.clone())).or_default().extend(member_files(machine, observed.machine(host)));
    }
    for (host, found) in state.handoff.hosts.iter().filter_map(|(host, found)| Some((host, found.as_ref().ok()?))) {
        files.entry(Some(host.clone())).or_default().extend(found.configs.clone());
    }
    let in_state_folder = files.entry(None).or_default();
    in_state_folder.extend(state.handoff.kubernetes.kubeadm_configs.clone());
    in_state_folder.extend(state.handoff.calico.kustomization_file());
    files
}

/// A file keeps the text that was read from the host, unless what the file holds differs from what was `observed`.
fn member_files(machine: &Machine, observed: Option<&Machine>) -> BTreeMap<String, String> {
    let (etcd, old) = (&machine.etcd, &observed.unwrap_or(machine).etcd);
    let (mut texts, mut written) = (BTreeMap::clone(&etcd.texts), Vec::<File>::new());
    if let Some(config) = etcd.config.as_ref().filter(|_| etcd.config != old.config || etcd.intact != old.intact) {
        written.extend(config.file());
        written.extend(config.settings.unit_file(&machine.facts).ok().filter(|_| etcd.intact));
    }
    written.extend(etcd.env.iter().filter(|_| etcd.env != old.env).flat_map(|env| env.file()));
    if (&etcd.backups.timer, etcd.backups.installed) != (&old.backups.timer, old.backups.installed) {
        texts.retain(|path, _| !layout::BACKUP_FILES.contains(&path.as_str()));
        written.extend(etcd.backups.timer.iter().flat_map(|timer| timer.files()).flatten());
    }
    texts.extend(written.into_iter().map(|file| (file.path, file.content)));
    // The script has the arguments of `etcd.backup.then`.
    texts.remove(layout::BACKUP_SCRIPT);
    texts
}

/// Returns the settings under the names that they have in the inventory.
fn settings(State { etcd, handoff }: State, files: &ByHost<String>) -> ByHost<Value> {
    let mut settings = ByHost::<Value>::new();
    for (host, machine) in etcd.our_machines().filter(|(_, machine)| machine.etcd.has_data) {
        let host = Some(host.clone());
        let config = files.get(&host).and_then(|files| files.get(layout::CONFIG));
        settings
            .entry(host)
            .or_default()
            .extend(config.and_then(|config| member_settings(machine, config)).into_iter().flatten());
    }
    settings.retain(|_, own| !own.is_empty());
    let nodes = handoff.kubernetes.installed().filter_map(|(host, node)| Some((host, node.joined()?)));
    for (host, marker) in nodes {
        let own = settings.entry(Some(host.clone())).or_default();
        let kubelet = marker.kubelet.iter().map(|it| (&it.version, &it.overrides));
        for (version, overrides) in kubelet.chain(marker.control_plane.iter().map(|it| (&it.version, &it.overrides))) {
            own.insert("kubernetes.version".into(), json!(version));
            own.extend(kubernetes_config(overrides));
        }
    }
    if let Some(auth) = etcd.auth.as_ref().filter(|_| etcd.is_bootstrapped()) {
        let of_cluster = handoff.calico.written_settings().chain([("etcd.auth", json!(auth.enabled))]);
        settings.insert(None, of_cluster.map(|(name, value)| (name.into(), value)).collect());
    }
    settings
}

fn kubernetes_config(overrides: &Overrides) -> impl Iterator<Item = (String, Value)> {
    overrides.iter().flat_map(|(kind, value)| flatten(format!("kubernetes.config.{kind}"), value))
}

fn member_settings(Machine { etcd, .. }: &Machine, config: &str) -> Option<Vec<(String, Value)>> {
    let mut settings: Vec<_> = Config::settings_in(config)?.flat_map(|(name, value)| flatten(name, &value)).collect();
    settings.extend(etcd.version.map(|version| ("etcd.version".into(), json!(version))));
    settings.extend(etcd.leaves.client.iter().map(|leaf| ("names in the server certificate".into(), json!(leaf.sans))));
    if let Some(timer) = &etcd.backups.timer {
        let every = humantime::format_duration(timer.every).to_string();
        settings.extend(flatten("etcd.backup".into(), &json!({"every": every, "keep": timer.keep, "dir": timer.dir})));
        settings.extend(timer.then.iter().map(|then| ("etcd.backup.then".into(), json!(without_arguments(then)))));
    }
    Some(settings)
}
