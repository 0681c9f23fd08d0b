//! The steps that change the CAs in the state folder.
#![deny(clippy::wildcard_enum_match_arm)]

use std::fmt;

use crate::{
    gate::{Risk, TrustChange},
    host::HostName,
    observe::Observed,
    pki::{CaId, TrustDomain},
    plan::Action,
};

#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(test, derive(strum::EnumCount))]
pub enum CaStep {
    /// Makes the first CA, or takes the operator's own.
    Create(TrustDomain),
    /// Replaces the state folder's list with these CAs, whose certificates are copied from the members.
    Import { domain: TrustDomain, cas: Vec<CaId> },
    /// Adds the next CA to the list. It does not sign yet.
    Propose(TrustDomain),
    /// Lets the next CA sign.
    Switch(TrustDomain),
    /// Leaves only the CA that signs in the list.
    DropOld(TrustDomain),
}

impl Action for CaStep {
    fn host(&self) -> Option<&HostName> {
        match self {
            Self::Create(_) | Self::Import { .. } | Self::Propose(_) | Self::Switch(_) | Self::DropOld(_) => None,
        }
    }

    fn risk(&self) -> Risk {
        match self {
            Self::Create(_) | Self::Import { .. } | Self::Propose(_) => Risk::None,
            Self::Switch(domain) => Risk::ChangesTrust(TrustChange::SwitchCa(*domain)),
            Self::DropOld(domain) => Risk::ChangesTrust(TrustChange::DropOldCa(*domain)),
        }
    }

    fn changes_anything(&self) -> bool {
        true
    }

    fn predict(&self, cluster: &mut Observed) {
        let keys = &mut cluster.keys;
        match *self {
            Self::Create(domain) => {
                *keys.signer.get_mut(domain) = Some(CaId::default());
                *keys.trusted.get_mut(domain) = [CaId::default()].into();
            }
            Self::Import { domain, ref cas } => {
                let at_hand = [keys.own_ca(domain), keys.signer.get(domain).as_ref(), keys.next.get(domain).as_ref()];
                let signer = cas.first().filter(|first| at_hand.contains(&Some(first))).cloned();
                let next = keys.own_ca(domain).or(keys.next.get(domain).as_ref());
                *keys.next.get_mut(domain) = cas.iter().skip(1).find(|ca| Some(*ca) == next).cloned();
                *keys.signer.get_mut(domain) = signer;
                *keys.trusted.get_mut(domain) = cas.iter().cloned().collect();
            }
            Self::Propose(domain) => {
                // The new CA does not exist yet, so any id that no other CA has stands in for it.
                let stand_in = || CaId(keys.trusted.get(domain).iter().map(|ca| format!("after {}", ca.0)).collect());
                let next = keys.own_ca(domain).cloned().unwrap_or_else(stand_in);
                keys.trusted.get_mut(domain).insert(next.clone());
                *keys.next.get_mut(domain) = Some(next);
            }
            Self::Switch(domain) => *keys.signer.get_mut(domain) = keys.next.get_mut(domain).take(),
            Self::DropOld(domain) => *keys.trusted.get_mut(domain) = keys.signer.get(domain).iter().cloned().collect(),
        }
    }
}

impl fmt::Display for CaStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let whom = |domain: &TrustDomain| domain.pick("clients", "peers");
        match self {
            Self::Create(domain) => write!(f, "set up the CA for {}", whom(domain)),
            Self::Import { domain, .. } => write!(f, "copy the members' CAs for {} to the state folder", whom(domain)),
            Self::Propose(domain) => write!(f, "set up the new CA for {}", whom(domain)),
            Self::Switch(domain) => write!(f, "let the new CA sign for {}", whom(domain)),
            Self::DropOld(domain) => write!(f, "drop the old CA for {}", whom(domain)),
        }
    }
}
