//! Who may use the cluster: the admin certificate, and etcd's users.

use super::{Draft, Refusal, Step};
use crate::{
    etcd::{ROOT, User},
    pki::{TrustDomain, Usage},
};

impl Draft<'_> {
    /// Without the CA's key there is none, and members are asked with their own certificates.
    pub fn admin_certificate(&mut self) -> Result<(), Refusal> {
        let (keys, now) = (&self.expected.keys, self.expected.now);
        let works = keys.admin.as_ref().is_some_and(|admin| {
            let is_current = !admin.is_due(now) && !keys.is_outdated(TrustDomain::Client, admin);
            is_current && admin.flaw(Usage::Client, &keys.trusted.client, now).is_none()
        });
        if works || !self.can_sign(TrustDomain::Client) { Ok(()) } else { self.step(Step::IssueAdmin) }
    }

    /// The users come first, so that nobody is locked out for a moment.
    pub fn settle_auth(&mut self, on: bool) -> Result<(), Refusal> {
        let Some(is_on) = self.expected.auth.as_ref().map(|auth| auth.enabled) else { return Ok(()) };
        if on {
            let user = |host| {
                let leaf = self
                    .etcd(host)
                    .and_then(|etcd| etcd.leaves.client.as_ref())
                    .filter(|leaf| User::is_member_name(&leaf.name));
                leaf.map_or_else(|| User::member(host), |leaf| User::root(&leaf.name))
            };
            let users: Vec<User> =
                self.expected.voters().map(|voter| user(&voter.host)).chain([User::root(ROOT)]).collect();
            self.grant(users)?;
        }
        if on != is_on {
            // Preflight knows the releases in which auth can be bypassed.
            self.plan.checked.extend(self.homes().into_iter().filter(|_| on));
            self.step(Step::SetAuth(on))?;
        }
        Ok(())
    }

    /// Those of `users` that etcd does not have yet.
    pub fn grant(&mut self, users: impl IntoIterator<Item = User>) -> Result<(), Refusal> {
        let is_missing = |user: &User| !self.expected.auth.as_ref().is_some_and(|auth| auth.has(user));
        let missing: Vec<User> = users.into_iter().filter(is_missing).collect();
        self.stage((!missing.is_empty()).then_some(Step::Grant(missing)), [])
    }

    /// The users of the members that were removed.
    pub fn revoke_removed(&mut self) -> Result<(), Refusal> {
        let exists = |name: &String| self.expected.auth.as_ref().is_some_and(|auth| auth.users.contains_key(name));
        let names = self.removed.iter().map(|gone| User::member(&gone.host).name).filter(exists);
        self.stage(names.map(Step::Revoke).collect::<Vec<_>>(), [])
    }
}
