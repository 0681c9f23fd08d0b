//! What an operator should know before agreeing to an adoption.

use std::collections::BTreeSet;

use crate::{
    etcd::layout,
    observe::Process,
    pki::{LEAF_LIFETIME, TrustDomain},
    plan::Draft,
    report::{list, list_is_or_are},
    secret::redact,
};

pub fn warn_of_consequences(draft: &mut Draft) {
    if draft.predicted.unadopted().next().is_none() {
        return;
    }
    let mut warnings = differences_from_the_inventory(draft);
    let processes = || draft.predicted.unadopted().filter_map(|(host, it)| Some((host, it.etcd.old_process()?)));
    let hosts_where = |holds: fn(&Process) -> bool| {
        Some(list(processes().filter(|(_, it)| holds(it)).map(|(host, _)| host))).filter(|hosts| !hosts.is_empty())
    };
    if let Some(hosts) = hosts_where(|it| it.is_config_file_newer) {
        warnings.push(format!(
            "the config file on {hosts} has changed since etcd started, and the new values are carried over"
        ));
    }
    if let Some(hosts) = hosts_where(|it| it.tls.client.as_ref().is_some_and(|tls| tls.issuer_key.is_some())) {
        warnings.push(format!("the CA's key stays on {hosts}, where the old installer may look for it: whoever reads it can sign for any user"));
    }
    if let Some(hosts) = hosts_where(has_files_at_our_paths) {
        warnings.push(format!(
            "on {hosts}, etcd's certificates in {} are replaced: a program that uses one of those as a client needs its own from `quorate certs issue`",
            layout::PKI
        ));
    }
    for (host, process) in processes().filter(|(_, process)| !process.other_etcds.is_empty()) {
        warnings.push(format!(
            "{host} runs another etcd ({}), which is left alone: if that uses {}, `quorate upgrade` and `quorate reset` change its program",
            list(&process.other_etcds),
            draft.predicted.bin_dir(host).join("etcd")
        ));
    }
    let leaves =
        draft.predicted.unadopted().flat_map(|(_, it)| [&it.etcd.leaves.client, &it.etcd.leaves.peer]).flatten();
    if leaves.map(|leaf| leaf.not_after).min().is_none_or(|end| end > draft.predicted.now + LEAF_LIFETIME) {
        warnings.push(
            "from now on the members have certificates that last a year: run `quorate certs renew` before they expire"
                .into(),
        );
    }
    if hosts_where(|it| it.launch.as_ref().is_ok_and(|launch| launch.jwt_keys().next().is_some())).is_some() {
        warnings.push("quorate does not copy the keys of auth-token, so give those to each new member yourself".into());
    }
    let mut outsiders = draft.cluster.etcd_host_names();
    outsiders.retain(|host| draft.predicted.member_on(host).is_none());
    if !outsiders.is_empty() {
        warnings.push(format!(
            "{} not in the cluster, and would be added by the next `quorate up`",
            list_is_or_are(outsiders)
        ));
    }
    warnings.into_iter().for_each(|warning| draft.warn(redact(&warning)));
}

fn has_files_at_our_paths(process: &Process) -> bool {
    let mut paths =
        TrustDomain::BOTH.into_iter().filter_map(|domain| process.tls.get(domain).as_ref()).flat_map(|tls| &tls.paths);
    paths.any(|path| layout::pki_files().any(|ours| ours == path))
}

fn differences_from_the_inventory(draft: &Draft) -> Vec<String> {
    let (cluster, etcd) = (&draft.predicted, &draft.cluster.etcd);
    let mut warnings = Vec::new();
    for (key, old) in etcd.inherited.iter().flat_map(|inherited| &inherited.config) {
        match etcd.config.get(key) {
            Some(new) if new == old => {}
            Some(new) => warnings.push(format!("{key}={old} becomes {key}={new} as the inventory says")),
            None => warnings.push(format!("{key}={old} is unset as the inventory says")),
        }
    }
    let added =
        etcd.given_keys.iter().filter(|key| etcd.inherited.as_ref().is_some_and(|it| !it.config.contains_key(*key)));
    warnings.extend(
        added.filter_map(|key| Some(format!("{key}={} is added as the inventory says", etcd.config.get(key)?))),
    );
    let folders: BTreeSet<&String> = cluster.unadopted().map(|(_, machine)| &machine.etcd.data_dir).collect();
    if etcd.is_data_dir_set && folders.iter().any(|folder| **folder != etcd.data_dir) {
        warnings.push(format!(
            "the data stays in {}, and the next `quorate up` moves it to {}",
            list(folders),
            etcd.data_dir
        ));
    }
    if let Some((wanted, running)) = etcd.version.zip(cluster.version()).filter(|(wanted, running)| wanted != running) {
        warnings.push(format!("etcd stays at {running}, and `quorate upgrade` moves it to the inventory's {wanted}"));
    }
    if let Some(wanted) = etcd.auth.filter(|wanted| *wanted != cluster.is_auth_enabled()) {
        let effect = if wanted { "on, which shuts out every client that is no user" } else { "off" };
        warnings.push(format!("auth stays as it is, and the next `quorate up` turns it {effect}"));
    }
    let mut settings = cluster.unadopted().filter_map(|(_, machine)| machine.etcd.settings());
    if etcd.plain_http == Some(false) && settings.any(|settings| !settings.plain_client_urls().is_empty()) {
        warnings.push("etcd.plain_http is false, so any client that uses plain HTTP is shut out".into());
    }
    warnings
}
