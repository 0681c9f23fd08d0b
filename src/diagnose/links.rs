//! Links between members that are down, in either direction. A cluster can look healthy with half of them gone.

use super::{Claim, Problem, ProblemId, Severity};
use crate::{
    etcd::journal,
    observe::{LinkFault, Member, MemberState, Observed},
    pki::TrustDomain,
    report::list,
};

pub fn problems(observed: &Observed) -> Vec<Problem> {
    // A link to a member that does not run, or has a bad certificate, is down for a cause that is named already.
    let is_sound = |member: &&Member| {
        let flawed = observed
            .machine_of(member)
            .is_some_and(|machine| machine.etcd.flaw(TrustDomain::Peer, machine.facts.time).is_some());
        matches!(member.state, MemberState::Responding(_) | MemberState::Starting) && !flawed
    };
    let sound: Vec<&Member> = observed.members.iter().filter(is_sound).collect();
    let pairs = sound.iter().flat_map(|from| sound.iter().map(move |to| (*from, *to)));
    let problem = |(from, to): (&Member, &Member)| {
        Some(Problem { peer: Some(to.host.clone()), ..link(observed, from, to, from.link_faults.get(&to.peer_url)?)? })
    };
    pairs.filter_map(problem).collect()
}

fn link(observed: &Observed, from: &Member, to: &Member, fault: &LinkFault) -> Option<Problem> {
    let (address, port) = to.peer_url.address_and_port()?;
    let journal_of = |member: &Member| observed.machine_of(member).map_or(&[][..], |machine| &machine.etcd.journal);
    if matches!(fault, LinkFault::Tls(_) | LinkFault::Inactive)
        && let Some(problem) = wrong_source(observed, from, to)
    {
        return Some(problem);
    }
    let problem =
        |id, message: String, help: String| Claim::new(Severity::Persistent, id, Some(&from.host), message, help);
    // A member that is between two starts does not listen, which is no fault of the network.
    let is_between_starts =
        observed.machine_of(to).is_some_and(|peer| peer.etcd.unit.has_crashed() || peer.etcd.unit.pid.is_none());
    let (severity, why) = match fault {
        LinkFault::Refused | LinkFault::Inactive if is_between_starts => return None,
        LinkFault::WrongAddress(found) => {
            let found = if found.is_empty() { "no address".into() } else { list(found) };
            let message = format!("on this host the name {address} does not resolve to an address of {}", to.host);
            let help = format!("correct {address} in DNS, or in /etc/hosts on {}", from.host);
            let evidence = format!("`getent ahosts {address}` gives {found}");
            return Some(problem(ProblemId::NameResolution, message, help).with_evidence(evidence));
        }
        LinkFault::LargePacketsLost => {
            let message = format!("large packets to {} on {port}/tcp vanish, which points to a wrong MTU", to.host);
            let help = format!("give {}, {} and the network between them the same MTU", from.host, to.host);
            let evidence = "a message of 16 bytes was answered, and two of 16 kB were not";
            return Some(problem(ProblemId::Mtu, message, help).with_evidence(evidence));
        }
        LinkFault::Dropped => (Severity::Persistent, "no answer in 2 s: a firewall drops it".into()),
        LinkFault::Refused => (Severity::Persistent, "connection refused".into()),
        LinkFault::NoRoute => (Severity::Persistent, "no route to host".into()),
        LinkFault::Tls(why) => (Severity::Persistent, why.clone()),
        LinkFault::Inactive => match journal::dial_error(journal_of(from), &address.with_port(port)) {
            Some(why) => (Severity::Persistent, why),
            None if to.live().is_none() => return None,
            None => (Severity::Transient, "etcd has no connection".into()),
        },
    };
    let message = format!("cannot reach {} on {port}/tcp ({why})", to.host);
    let help = match fault {
        LinkFault::Tls(_) => "run `quorate certs renew`".into(),
        _ => format!(
            "open {port}/tcp from {} to {}; for firewalld and ufw, run `quorate preflight --fix`",
            from.host, to.host
        ),
    };
    let evidence = format!("etcd runs on both hosts, and {} was dialled from {}", to.peer_url, from.host);
    Some(Claim::new(severity, ProblemId::Link, Some(&from.host), message, help as String).with_evidence(evidence))
}

/// etcd checks a peer's source address against its certificate, so NAT or a second interface locks it out.
fn wrong_source(observed: &Observed, from: &Member, to: &Member) -> Option<Problem> {
    let sans = &observed.machine_of(from)?.etcd.leaves.peer.as_ref()?.sans;
    let names_us = |why: &str| sans.iter().any(|san| why.split([' ', ',', '"']).any(|word| word == san.to_string()));
    let (source, why) = journal::rejections(&observed.machine_of(to)?.etcd.journal)
        .find(|(source, why)| !sans.contains(&(*source).into()) && names_us(why))?;
    let message =
        format!("{} sees this member connect from {source}, which this member's certificate does not list", to.host);
    let help = format!("stop the address translation, or add {source} to pki.sans and run `quorate up`");
    Some(
        Claim::new(Severity::Persistent, ProblemId::SourceAddress, Some(&from.host), message, help)
            .with_evidence(format!("the journal of {}: {why}", to.host)),
    )
}
