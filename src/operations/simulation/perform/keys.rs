//! The steps on the state folder's keys and on etcd's users. The simulated inventory names no CA of its own.

use super::Apply;
use crate::{
    ca::CaStep,
    clients::ClientStep,
    operations::simulation::world::{Certificate, World},
    pki::CaId,
    state::Keyring,
};

pub fn perform_ca_step(world: &mut World, step: &CaStep) -> Option<()> {
    let new = CaId(format!("ca-{}", world.fresh_number()));
    let keys = &mut world.keys;
    match *step {
        CaStep::Create(domain) => {
            *keys.trusted.get_mut(domain) = [new.clone()].into();
            *keys.signer.get_mut(domain) = Some(new);
        }
        CaStep::Import { domain, ref cas } => {
            *keys.trusted.get_mut(domain) = cas.iter().cloned().collect();
            keys.signer.get_mut(domain).take_if(|signer| cas.first() != Some(signer));
        }
        CaStep::Propose(domain) => {
            keys.trusted.get_mut(domain).insert(new.clone());
            *keys.next.get_mut(domain) = Some(new);
        }
        CaStep::Switch(domain) => *keys.signer.get_mut(domain) = Some(keys.next.get_mut(domain).take().unwrap()),
        CaStep::DropOld(domain) => *keys.trusted.get_mut(domain) = [keys.signer.get(domain).clone().unwrap()].into(),
    }
    Some(())
}

pub fn perform_client_step(apply: &mut Apply, step: &ClientStep) -> Option<()> {
    let (cluster, World { clusters, keys, .. }) = (apply.cluster(), &mut *apply.world);
    match step {
        ClientStep::IssueAdmin => {
            let issuer = keys.signer.client.clone()?;
            keys.admin = Some(Certificate { request: Keyring::admin_request(), issuer }.to_leaf());
        }
        ClientStep::WriteFiles(_) => {}
        ClientStep::Grant(users) => {
            for user in users {
                clusters[cluster?].auth.users.entry(user.name.clone()).or_default().insert(user.role().into());
            }
        }
        ClientStep::GrantWithPassword(user, _) => {
            return perform_client_step(apply, &ClientStep::Grant(vec![user.clone()]));
        }
        ClientStep::Revoke(name) => drop(clusters[cluster?].auth.users.remove(name)),
        ClientStep::SetAuth(on) => clusters[cluster?].auth.enabled = *on,
    }
    Some(())
}
