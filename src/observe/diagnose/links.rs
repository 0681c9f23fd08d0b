//! Links between members that are down, in either direction. A cluster can look healthy with half of them gone.

use super::{Problem, Weight};
use crate::{
    etcd::{Door, journal},
    observe::{Broken, Member, Observed, ProblemId, State},
};

pub fn problems(observed: &Observed) -> Vec<Problem> {
    // A link to a member that does not run, or has a bad certificate, is down for a cause that is named already.
    let is_sound = |member: &&Member| {
        let flawed = observed.home(member).is_some_and(|home| home.etcd.flaw(Door::Peer, home.facts.time).is_some());
        matches!(member.state, State::Answers(_) | State::Starting) && !flawed
    };
    let sound: Vec<&Member> = observed.members.iter().filter(is_sound).collect();
    let pairs = sound.iter().flat_map(|from| sound.iter().map(move |to| (*from, *to)));
    let problem = |(from, to): (&Member, &Member)| {
        Some(Problem { peer: Some(to.host.clone()), ..link(observed, from, to, from.broken.get(&to.peer_url)?)? })
    };
    pairs.filter_map(problem).collect()
}

fn link(observed: &Observed, from: &Member, to: &Member, broken: &Broken) -> Option<Problem> {
    let (address, port) = to.peer_url.address_and_port()?;
    let journal_of = |member: &Member| observed.home(member).map_or(&[][..], |home| &home.etcd.journal);
    if matches!(broken, Broken::Tls(_) | Broken::Inactive)
        && let Some(problem) = wrong_source(observed, from, to)
    {
        return Some(problem);
    }
    let (weight, why) = match broken {
        Broken::Dropped => (Weight::Lasting, "no answer in 2 s: a firewall drops it".into()),
        Broken::Refused(why) | Broken::Tls(why) => (Weight::Lasting, why.clone()),
        Broken::Inactive => match journal::dial_error(journal_of(from), &address.with_port(port)) {
            Some(why) => (Weight::Lasting, why),
            None if to.live().is_none() => return None,
            None => (Weight::Unsettled, "etcd has no connection".into()),
        },
    };
    let message = format!("cannot reach {} on {port}/tcp ({why})", to.host);
    let help = match broken {
        Broken::Tls(_) => "run `quorate certs renew`".into(),
        _ => format!(
            "open {port}/tcp from {} to {}; for firewalld and ufw, run `quorate preflight --fix`",
            from.host, to.host
        ),
    };
    Some(Problem::new(weight, ProblemId::Link, Some(&from.host), message, help as String))
}

/// etcd checks a peer's source address against its certificate, so NAT or a second interface locks it out.
fn wrong_source(observed: &Observed, from: &Member, to: &Member) -> Option<Problem> {
    let sans = &observed.home(from)?.etcd.leaves.peer.as_ref()?.sans;
    let names_us = |why: &str| sans.iter().any(|san| why.split([' ', ',', '"']).any(|word| word == san.to_string()));
    let (source, _) = journal::rejections(&observed.home(to)?.etcd.journal)
        .find(|(source, why)| !sans.contains(&(*source).into()) && names_us(why))?;
    let message = format!("{} sees its connections come from {source}, which its certificate does not hold", to.host);
    let help = format!("stop the address translation, or add {source} to pki.sans and run `quorate up`");
    Some(Problem::new(Weight::Lasting, ProblemId::SourceAddress, Some(&from.host), message, help))
}
