//! Which hosts take part in the hand-off.

use std::collections::BTreeSet;

use crate::{
    calico::{self, HostLink, HostLinks, Purpose},
    error::ErrorId,
    handoff::{Handoff, observe::HandoffHost, part::Part},
    host::HostName,
    inventory::{Cluster, Host},
    plan::{Draft, Refusal, Unfitness},
};

/// Returns the hosts on which `install` would put something that they have not had before.
pub fn new_hosts(cluster: &Cluster, handoff: &Handoff) -> BTreeSet<HostName> {
    let is_new = |host: &&Host| {
        let parts = Part::wanted(cluster, host);
        match handoff.host(&host.name) {
            Some(present) if !parts.is_empty() => !parts.iter().all(|part| present.has(*part)),
            Some(_) | None => !handoff.is_on_record(&host.name),
        }
    };
    cluster.node_hosts().filter(is_new).map(|host| host.name.clone()).collect()
}

/// Returns the link of each host that takes part. A host that does not answer keeps the link that it had.
pub fn choose_links(draft: &mut Draft, handoff: &Handoff, purpose: Purpose) -> Result<HostLinks, Refusal> {
    let (cluster, new) = (draft.cluster, new_hosts(draft.cluster, handoff));
    let mut links = HostLinks::default();
    for host in cluster.node_hosts() {
        let (name, recorded) = (&host.name, handoff.calico.links.hosts.get(&host.name).copied());
        let link = match link(draft, handoff, host) {
            Err(why) if purpose == Purpose::Install && new.contains(name) => {
                let to_install = new.union(&draft.plan.preflight_hosts).cloned().collect();
                return Err(Refusal::Unfit { to_install, host: name.clone(), why });
            }
            Err(Unfitness { reason, .. }) => {
                draft.warn(format!(
                    "the files for Calico and Kubernetes are not updated on {name}: {reason}; fix {name}, then run `quorate calico apply`"
                ));
                recorded
            }
            Ok(link) if purpose == Purpose::Update && new.contains(name) => {
                draft.warn(match cluster.kubernetes.install {
                    true => format!("{name} is not a Kubernetes node yet: run `quorate up`"),
                    false => format!("{name} has not had the hand-off: run `quorate calico apply`"),
                });
                recorded.or(handoff.host(name).is_some_and(|present| present.marker.is_some()).then_some(link))
            }
            Ok(link) => Some(link),
        };
        links.hosts.extend(link.map(|link| (name.clone(), link)));
    }
    let is_unlisted = |(name, _): &(&HostName, &HostLink)| cluster.node_hosts().all(|host| host.name != **name);
    for (name, link) in handoff.calico.links.hosts.iter().filter(is_unlisted) {
        // `node remove` finds a node that is no longer listed by its link.
        if purpose == Purpose::Update
            || handoff.kubernetes.object(name).is_some()
            || handoff.kubernetes.is_installed_on(name)
        {
            links.hosts.insert(name.clone(), *link);
        } else if cluster.calico_uses_etcd() && handoff.host(name).is_none() {
            draft.warn(format!(
                "{name} is no longer a Calico host; if it still has Calico's key, list it again and run `quorate reset {name}`"
            ));
        }
    }
    if purpose == Purpose::Install {
        draft.require_preflight(new);
    }
    Ok(links)
}

/// Returns where the host is on the network, or why the hand-off must not touch it.
pub fn link(draft: &Draft, handoff: &Handoff, host: &Host) -> Result<HostLink, Unfitness> {
    let (machine, present) = match (draft.predicted.hosts.get(&host.name), handoff.hosts.get(&host.name)) {
        (Some(Err(error)), _) | (_, Some(Err(error))) => return Err(error.into()),
        (Some(Ok(machine)), Some(Ok(present))) => (machine, present),
        (None, _) | (_, None) => return Err(Unfitness::new(ErrorId::Ssh, "it is not connected")),
    };
    if let Some(why) = foreign_files(draft, host, present) {
        return Err(Unfitness::new(ErrorId::Existing, why));
    }
    HostLink::of_host(machine, &present.calico, draft.cluster.calico.pod_cidr)
        .map_err(|why| Unfitness::new(ErrorId::Address, why))
}

/// Returns what shows that files at our paths are somebody else's, such as those of an etcd that kubeadm runs itself.
fn foreign_files(draft: &Draft, host: &Host, present: &HandoffHost) -> Option<String> {
    let is_under_our_ca = |part: Part| {
        let certificate = part.client().and_then(|role| present.certificates.get(&role));
        certificate.is_some_and(|certificate| !certificate.trusted.is_disjoint(&draft.predicted.keys.trusted.client))
    };
    let has_files = present.parts().flat_map(Part::paths).any(|path| present.present.contains(path));
    let our_endpoints = draft.predicted.endpoints();
    let has_our_endpoint =
        present.marker.iter().flat_map(|marker| &marker.endpoints).any(|url| our_endpoints.contains(url));
    if has_files && !has_our_endpoint && !present.parts().any(is_under_our_ca) {
        return Some(format!(
            "it was handed off to another cluster; if that cluster is no longer in use, run `quorate reset {}`",
            host.name
        ));
    }
    let parts = Part::wanted(draft.cluster, host);
    if parts.contains(&Part::CalicoNode) && present.calico.unit.masked {
        return Some(format!("{} is masked", calico::layout::UNIT));
    }
    // Files under our CA are ours even without a marker, because kubeadm copies them to a control plane that joins.
    let mut unmarked = parts.into_iter().filter(|part| !present.has(*part) && !is_under_our_ca(*part));
    let path = unmarked.find_map(|part| {
        let file = part.paths().find(|path| present.present.contains(path));
        file.or(present.calico.installed_path().filter(|_| part == Part::CalicoNode))
    });
    path.map(|path| format!("it has {path}, which quorate did not write"))
}
