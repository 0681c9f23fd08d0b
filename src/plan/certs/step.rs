//! The steps that only the certificate commands take: what each does, when it may, and how it is put.

use std::fmt;

use crate::{
    host::{Activity, HostName},
    observe::{Member, MemberState, Observed, majority},
    pki::{CaId, TrustDomain},
    plan::GateRefusal,
    state::ClientFiles,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum CertStep {
    /// The state folder's list becomes these CAs, whose certificates the members have.
    Adopt {
        domain: TrustDomain,
        cas: Vec<CaId>,
    },
    /// Adds the next CA to the state folder's list.
    Propose(TrustDomain),
    /// Lets the next CA sign.
    Switch(TrustDomain),
    /// Leaves only the CA that signs in the state folder's list.
    DropOld(TrustDomain),
    /// For a member that cannot come back from a restart before the next CA signs.
    Stop {
        host: HostName,
    },
    Issue(ClientFiles),
}

impl CertStep {
    pub fn host(&self) -> Option<&HostName> {
        match self {
            Self::Stop { host } => Some(host),
            _ => None,
        }
    }

    pub fn is_guarded(&self) -> bool {
        matches!(self, Self::Switch(_) | Self::DropOld(_) | Self::Stop { .. })
    }

    /// The gate's rules for this step. Returns the member that the quorum must be able to spare.
    pub fn admit<'a>(&self, observed: &'a Observed) -> Result<Option<&'a Member>, GateRefusal> {
        let (keys, members) = (&observed.keys, observed.members.iter());
        let mut homes = members.filter_map(|member| Some((member, &observed.machine_of(member)?.etcd)));
        let locked_out = match self {
            Self::Switch(domain) => homes.find(|(member, etcd)| {
                let next = keys.next.get(*domain).as_ref();
                !member.is_down() && !next.is_some_and(|next| etcd.trusted.get(*domain).contains(next))
            }),
            Self::DropOld(domain) => homes.find(|(_, etcd)| {
                etcd.has_data && etcd.leaves.get(*domain).as_ref().is_some_and(|leaf| keys.is_outdated(*domain, leaf))
            }),
            // What is left of such a quorum ends with its open connections. The operator has been asked instead.
            Self::Stop { host } => return Ok(observed.member_on(host).filter(|_| could_reconnect(observed))),
            _ => None,
        };
        locked_out.map_or(Ok(None), |(member, _)| Err(GateRefusal::WouldLockOut { host: member.host.clone() }))
    }

    pub fn foresee(&self, expected: &mut Observed) {
        let keys = &mut expected.keys;
        match self {
            Self::Adopt { domain, cas } => {
                let at_hand =
                    [keys.wanted(*domain), keys.signer.get(*domain).as_ref(), keys.next.get(*domain).as_ref()];
                let signer = cas.first().filter(|first| at_hand.contains(&Some(first))).cloned();
                let next = keys.wanted(*domain).or(keys.next.get(*domain).as_ref());
                *keys.next.get_mut(*domain) = cas.iter().skip(1).find(|ca| Some(*ca) == next).cloned();
                *keys.signer.get_mut(*domain) = signer;
                *keys.trusted.get_mut(*domain) = cas.iter().cloned().collect();
            }
            Self::Propose(domain) => {
                // Any id will do that no CA has yet.
                let unborn = || CaId(keys.trusted.get(*domain).iter().map(|ca| format!("after {}", ca.0)).collect());
                let next = keys.wanted(*domain).cloned().unwrap_or_else(unborn);
                keys.trusted.get_mut(*domain).insert(next.clone());
                *keys.next.get_mut(*domain) = Some(next);
            }
            Self::Switch(domain) => *keys.signer.get_mut(*domain) = keys.next.get_mut(*domain).take(),
            Self::DropOld(domain) => {
                *keys.trusted.get_mut(*domain) = keys.signer.get(*domain).iter().cloned().collect()
            }
            Self::Stop { host } => {
                expected
                    .members
                    .iter_mut()
                    .filter(|member| member.host == *host)
                    .for_each(|m| m.state = MemberState::Down);
                if let Some(Ok(machine)) = expected.hosts.get_mut(host) {
                    machine.etcd.unit.activity = Activity::Stopped;
                }
            }
            Self::Issue(_) => {}
        }
    }
}

/// Whether a majority of the voters has data, and certificates with which to make new connections.
pub fn could_reconnect(observed: &Observed) -> bool {
    let is_able = |voter: &&Member| match observed.machine_of(voter) {
        Some(home) => home.etcd.has_data && !home.has_certificate_flaw(),
        None => voter.live().is_some(),
    };
    observed.voters().filter(is_able).count() >= majority(observed.voters().count())
}

impl fmt::Display for CertStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let whose = |domain: &TrustDomain| domain.pick("clients", "peers");
        match self {
            Self::Adopt { domain, .. } => write!(f, "copy the members' CAs for {} to the state folder", whose(domain)),
            Self::Propose(domain) => write!(f, "set up the new CA for {}", whose(domain)),
            Self::Switch(domain) => write!(f, "let the new CA sign for {}", whose(domain)),
            Self::DropOld(domain) => write!(f, "drop the old CA for {}", whose(domain)),
            Self::Stop { .. } => f.write_str("stop etcd"),
            Self::Issue(files) => {
                write!(f, "write {0}.crt, {0}.key and ca.crt in {1}", files.name, files.folder.display())
            }
        }
    }
}
