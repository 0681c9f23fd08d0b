//! Chooses between the cures for a member that cannot be repaired. Which of them can work depends on the quorum.

use crate::{
    host::HostName,
    observe::{Member, Observed, majority},
    report::list,
};

/// Advises how to give the member new data on the same host.
pub fn replace(observed: &Observed, member: &Member) -> String {
    let replace = format!("run `quorate member replace {}`", member.host);
    replace_if_possible(observed, replace).unwrap_or_else(|| recover_or_restore(observed))
}

/// Advises how to go on without the member's host.
pub fn give_up_host(observed: &Observed, member: &Member) -> String {
    let replace = format!("run `quorate member replace {} --with NEW`", member.host);
    replace_if_possible(observed, replace).unwrap_or_else(|| restore(observed))
}

fn replace_if_possible(observed: &Observed, replace: String) -> Option<String> {
    let voters = observed.voters().count();
    match observed.has_quorum() {
        true if voters == 1 => Some(
            "do not restart etcd, whose open files are the last copy: run `quorate backup FILE`, then `quorate restore FILE`".into(),
        ),
        true => Some(replace),
        false => (observed.survivors().len() >= majority(voters))
            .then(|| format!("cure the other members first, because a replacement needs a quorum; after that, {replace}")),
    }
}

/// Advises a restore only after the hosts that do not answer, because their data may be the newest.
pub fn recover_or_restore(observed: &Observed) -> String {
    let absent = observed.unreachable_members();
    if absent.is_empty() || absent.iter().any(|host| observed.refusing.contains(host)) {
        return restore(observed);
    }
    format!("bring back {}, whose data may be the newest; if that cannot be done, {}", list(absent), restore(observed))
}

/// Advises the restore that loses the least: from the best survivor, or else from a snapshot.
pub fn restore(observed: &Observed) -> String {
    let mut refusing = observed.unreachable_members();
    refusing.retain(|host| observed.refusing.contains(host));
    if !refusing.is_empty() {
        return format!(
            "make SSH and sudo work on {}, whose data may be the newest, then run `quorate status`",
            list(refusing)
        );
    }
    let is_lost =
        |member: &&Member| observed.machine_of(member).is_none_or(|machine| machine.etcd.volume.is_unusable());
    let lost: Vec<&str> = observed.members.iter().filter(is_lost).map(|member| member.host.as_str()).collect();
    let first = if lost.len() == observed.members.len() { "list new hosts in the inventory and " } else { "" };
    let lost = if lost.is_empty() { String::new() } else { format!(" --lost {}", lost.join(",")) };
    match best_source(observed) {
        Some(host) => format!("{first}run `quorate restore --from-member {host}{lost}`"),
        None => format!("{first}run `quorate restore FILE{lost}` with the newest snapshot"),
    }
}

/// A database that has lost its raft log cannot run, but is still likely to be newer than any snapshot.
fn best_source(observed: &Observed) -> Option<&HostName> {
    let has_only_database = |voter: &&Member| {
        let machine = observed.machine_of(voter).filter(|machine| observed.is_ours(machine));
        machine.is_some_and(|machine| machine.etcd.has_database && !machine.etcd.has_data)
    };
    let survivor = observed.survivors().first().map(|survivor| survivor.member);
    survivor.or_else(|| observed.voters().find(has_only_database)).map(|member| &member.host)
}
