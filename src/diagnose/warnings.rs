//! Warns of what does no harm yet: little space, certificates that expire soon, and hosts that differ from the inventory.

use std::time::Duration;

use super::{Claim, Problem, ProblemId};
use crate::{
    host::HostName,
    inventory::{Cluster, Role},
    observe::{Machine, Member, Observed, Space},
    pki::{Leaf, TrustDomain, date},
    report::{bytes, duration, list},
};

const LITTLE_SPACE: u64 = 1 << 30;
const FEW_INODES: u64 = 100;

pub fn problems(cluster: &Cluster, observed: &Observed) -> Vec<Problem> {
    let mut problems = Vec::new();
    for member in &observed.members {
        problems.extend(quota(member));
        if let Some(machine) = observed.machine_of(member).filter(|machine| observed.is_ours(machine)) {
            problems.extend(disk(&member.host, machine));
            problems.extend(kubeadm_reset(cluster, &member.host, machine));
            let leaves = TrustDomain::BOTH.into_iter().filter_map(|domain| machine.etcd.leaves.get(domain).as_ref());
            let soonest = leaves.min_by_key(|leaf| leaf.not_after).filter(|leaf| leaf.not_after >= observed.now);
            problems.extend(
                soonest.and_then(|leaf| expiry_warning(Some(&member.host), "its certificate", leaf, observed.now)),
            );
            problems.extend(permissions(member, machine));
        }
    }
    problems.extend(
        observed
            .keys
            .admin
            .as_ref()
            .and_then(|admin| expiry_warning(None, "the admin certificate", admin, observed.now)),
    );
    if !observed.members.is_empty() {
        problems.extend(inventory_mismatches(cluster, observed));
    }
    problems
}

fn permissions(member: &Member, machine: &Machine) -> Option<Problem> {
    let paths = &machine.etcd.wrong_permissions;
    (!paths.is_empty() && member.is_up()).then(|| {
        let message = "etcd's files or data folder have another owner or mode than they should";
        Claim::warning(ProblemId::Permissions, Some(&member.host), message, "run `quorate up`")
            .with_evidence(list(paths))
    })
}

fn quota(member: &Member) -> Option<Problem> {
    let live = member.live().filter(|live| live.status.alarms.is_empty())?;
    let quota = live.metrics.quota_bytes.filter(|quota| *quota > 0 && live.status.db_bytes > quota / 5 * 4)?;
    let message = format!("the database takes {} of its quota of {}", bytes(live.status.db_bytes), bytes(quota));
    let evidence = format!("etcd reports {} bytes at revision {}", live.status.db_bytes, live.status.revision);
    Some(Claim::warning(ProblemId::Quota, Some(&member.host), message, "run `quorate defrag`").with_evidence(evidence))
}

fn disk(host: &HostName, machine: &Machine) -> Option<Problem> {
    let (Space { free_bytes: free, total_bytes: total, free_inodes }, folder) =
        (machine.etcd.volume.space?, &machine.etcd.data_dir);
    let message = match free_inodes.filter(|inodes| *inodes < FEW_INODES) {
        Some(inodes) => format!("only {inodes} inodes are free in {folder}"),
        None if free < LITTLE_SPACE.min(total / 2) || free < total / 50 => {
            format!("only {} of {} are free in {folder}", bytes(free), bytes(total))
        }
        None => return None,
    };
    Some(
        Claim::warning(
            ProblemId::Disk,
            Some(host),
            message,
            "free some space on that disk, or shrink the database with `quorate defrag`",
        )
        .with_evidence(format!("etcd's own data takes {}", bytes(machine.etcd.data_bytes.unwrap_or(0)))),
    )
}

/// `kubeadm reset` empties its default folder for etcd on any host where it runs, even under a live member.
fn kubeadm_reset(cluster: &Cluster, host: &HostName, machine: &Machine) -> Option<Problem> {
    const KUBEADM_DATA_DIR: &str = "/var/lib/etcd";
    let role = [Role::ControlPlane, Role::Worker]
        .into_iter()
        .find(|role| cluster.host(host).is_some_and(|listed| listed.has(*role)));
    let evidence = match role {
        _ if machine.etcd.data_dir != KUBEADM_DATA_DIR => return None,
        Some(role) => format!("the inventory gives this host the role {role}"),
        None => machine.etcd.has_kubeadm.then(|| "kubeadm is installed on this host".to_owned())?,
    };
    let message = format!("`kubeadm reset` on this host would delete the member's data in {KUBEADM_DATA_DIR}");
    let help = "set etcd.data_dir to another folder, such as /var/lib/quorate-etcd, then run `quorate up`";
    Some(Claim::warning(ProblemId::KubeadmReset, Some(host), message, help).with_evidence(evidence))
}

pub fn expiry_warning(host: Option<&HostName>, what: &str, leaf: &Leaf, now: i64) -> Option<Problem> {
    let message = match u64::try_from(leaf.not_after - now) {
        Ok(left) => format!("{what} expires in {}", duration(Duration::from_secs(left))),
        Err(_) => format!("{what} has expired"),
    };
    let help =
        if leaf.extendable { "run `quorate certs renew`" } else { "its CA expires too: run `quorate certs rotate-ca`" };
    leaf.expires_soon(now)
        .then(|| Claim::warning(ProblemId::CertificateExpiry, host, message, help).with_evidence(leaf_evidence(leaf)))
}

pub fn leaf_evidence(leaf: &Leaf) -> String {
    let addresses = if leaf.sans.is_empty() { String::new() } else { format!(" for {}", list(&leaf.sans)) };
    format!(
        "the certificate {}{addresses} is valid from {} until {}",
        leaf.name,
        date(leaf.not_before),
        date(leaf.not_after)
    )
}

/// Reports members that the inventory does not list, and listed hosts that are not members.
fn inventory_mismatches(cluster: &Cluster, observed: &Observed) -> Vec<Problem> {
    let is_listed = |host: &HostName| cluster.etcd_host(host).is_some();
    let mut problems = Vec::new();
    for voter in observed.voters().filter(|voter| !is_listed(&voter.host)) {
        let help = format!("list it in the inventory again, or run `quorate member remove {}`", voter.host);
        problems.push(Claim::warning(
            ProblemId::Unlisted,
            Some(&voter.host),
            "this host is a member, but the inventory does not list it as etcd",
            help,
        ));
    }
    let removed = observed.removed();
    // A clone and a foreign etcd have problems of their own.
    let is_explained = |host: &HostName| {
        observed.clones().any(|(clone, _)| clone == host)
            || observed.installation(host).is_some_and(|etcd| etcd.foreign.is_some())
    };
    for (host, machine) in
        observed.hosts.iter().filter(|(host, _)| observed.member_on(host).is_none() && !is_explained(host))
    {
        let other = machine
            .as_ref()
            .ok()
            .and_then(|m| m.etcd.generation())
            .filter(|other| Some(*other) != observed.generation.as_ref());
        problems.extend(if let Some(other) = other {
            let message =
                format!("this host holds generation {} of a cluster, which is not the one in use", other.number);
            Some(Claim::warning(ProblemId::OldGeneration, Some(host), message, format!("run `quorate reset {host}`")))
        } else if !is_listed(host) {
            None
        } else if removed.iter().any(|gone| gone.host == *host) {
            let help = format!("take it out of the inventory, or let it in again with `quorate member add {host}`");
            Some(Claim::warning(
                ProblemId::Removed,
                Some(host),
                "this host was removed from the cluster, so `up` leaves it out although the inventory lists it as etcd",
                help,
            ))
        } else {
            Some(Claim::warning(
                ProblemId::NotAMember,
                Some(host),
                "the inventory lists this host as etcd, but it is not a member yet",
                "run `quorate up`",
            ))
        });
    }
    let evidence = format!("the cluster's members are {}", list(observed.members.iter().map(|member| &member.host)));
    problems.into_iter().map(|problem| problem.with_evidence(&evidence)).collect()
}
