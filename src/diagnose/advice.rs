//! Chooses between the cures for a member that cannot be repaired. Which of them can work depends on the quorum.

use crate::observe::{Member, Observed, majority};

/// Advises how to give the member new data on the same host.
pub fn replace(observed: &Observed, member: &Member) -> String {
    replace_or_restore(observed, format!("run `quorate member replace {}`", member.host))
}

/// Advises how to go on without the member's host.
pub fn give_up_host(observed: &Observed, member: &Member) -> String {
    replace_or_restore(observed, format!("run `quorate member replace {} --with NEW`", member.host))
}

fn replace_or_restore(observed: &Observed, replace: String) -> String {
    let voters = observed.voters().count();
    match observed.has_quorum() {
        true if voters == 1 => {
            "do not restart etcd, whose open files are the last copy: run `quorate backup FILE`, then `quorate restore FILE`".into()
        }
        true => replace,
        false if observed.survivors().len() >= majority(voters) => {
            format!("cure the other members first, because a replacement needs a quorum; after that, {replace}")
        }
        false => restore(observed),
    }
}

/// Advises the restore that loses the least: from the survivor with the most recent raft log, or else from a snapshot.
pub fn restore(observed: &Observed) -> String {
    let is_lost =
        |member: &&Member| observed.machine_of(member).is_none_or(|machine| machine.etcd.volume.is_unusable());
    let lost: Vec<&str> = observed.members.iter().filter(is_lost).map(|member| member.host.as_str()).collect();
    let lost = match lost.len() {
        0 => String::new(),
        all if all == observed.members.len() => {
            return format!("list new hosts in the inventory and run `quorate restore FILE --lost {}`", lost.join(","));
        }
        _ => format!(" --lost {}", lost.join(",")),
    };
    match observed.survivors().iter().find(|survivor| !is_lost(&survivor.member)) {
        Some(newest) => format!("run `quorate restore --from-member {}{lost}`", newest.member.host),
        None => format!("run `quorate restore FILE{lost}` with the newest snapshot"),
    }
}
