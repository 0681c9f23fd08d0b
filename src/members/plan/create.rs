//! The members of a new cluster, or of one whose creation was interrupted.

use std::collections::BTreeSet;

use super::{require_same_data_dir, require_unique, wanted};
use crate::{
    etcd::{ClusterGeneration, Url},
    host::HostName,
    members::{MemberRefusal, MemberStep, Programs, Update, predict_member},
    observe::Member,
    plan::{Draft, Refusal},
};

/// Makes `hosts` the members of a new generation. An interrupted creation keeps its token, and must keep its members.
pub fn choose_initial_members(draft: &mut Draft, hosts: &[HostName], fresh_token: &str) -> Result<(), Refusal> {
    let earlier = std::mem::take(&mut draft.predicted.members);
    for host in hosts {
        let settings = wanted::settings_of_fit_host(draft, host)?;
        require_unique(draft, host, &settings)?;
        predict_member(&mut draft.predicted, host, &settings.name, settings.peer_url(), settings.client_url());
    }
    let identities = |members: &[Member]| -> BTreeSet<(String, Url)> {
        members.iter().map(|member| (member.name.clone(), member.peer_url.clone())).collect()
    };
    if draft.predicted.generation.is_some() && identities(&earlier) != identities(&draft.predicted.members) {
        let members = identities(&earlier).iter().map(|(name, url)| format!("{name} at {url}")).collect();
        return Err(MemberRefusal::OtherInitialMembers(members).into());
    }
    let number = draft.predicted.record.as_ref().map_or(0, |record| record.generation.number) + 1;
    let fresh = ClusterGeneration { number, token: fresh_token.into(), restored_from: None };
    draft.predicted.generation.get_or_insert(fresh);
    Ok(())
}

/// Installs etcd on the initial members, starts them, and waits for their quorum.
///
/// A new member asks its peers, in the order of their URLs, whether it is known already. A peer that is itself still
/// asking leaves it waiting for a second. So the member with the lowest URL starts ahead, while the others are still
/// being installed, and then answers them all.
pub fn bootstrap(draft: &mut Draft, hosts: &[HostName]) -> Result<(), Refusal> {
    let first = draft.predicted.members.iter().min_by_key(|member| member.peer_url.to_string());
    let first = first.map(|member| member.host.clone());
    let (mut installs, mut starts) = (Vec::new(), Vec::new());
    for host in hosts {
        require_same_data_dir(draft, host)?;
        let update = wanted::initial_update(draft, host)?;
        let Some(etcd) = draft.predicted.installation(host) else { continue };
        let start = |update, afterwards| MemberStep::Bootstrap {
            host: host.clone(),
            update,
            without_data: !etcd.has_data,
            afterwards: Box::new(afterwards),
        };
        let enabled = |update| Update { enable: true, ..update };
        if !etcd.unit.is_running() {
            // The tools are most of the bytes, so the hosts pass them on while the members elect their first leader.
            let version = update.programs.map(Programs::version);
            let update = enabled(Update { programs: version.map(Programs::Server), ..update });
            let rest = Update { programs: version.map(Programs::Tools), ..Update::default() };
            if first.as_ref() == Some(host) {
                // The first step gets the upload, and the other hosts then fetch etcd from its host.
                installs.insert(0, start(update, Update::default()));
                starts.extend(MemberStep::write(host, rest));
            } else {
                installs.extend(MemberStep::write(host, update));
                starts.push(start(Update::default(), rest));
            }
        } else if update.needs_restart() || update.programs.is_some() || etcd.unit.restarts > 0 {
            starts.push(start(enabled(update), Update::default()));
        } else {
            installs.extend(MemberStep::write(host, Update { enable: etcd.unit.needs_enabling(), ..update }));
        }
    }
    draft.push_together(installs)?;
    draft.push_together(starts)?;
    let peers = draft.predicted.members.iter().map(|member| member.peer_url.clone());
    draft.push_idle(MemberStep::AwaitMembers(peers.collect()))
}
