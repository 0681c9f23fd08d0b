//! `quorate certs renew`, `rotate-ca`, `issue` and `revoke`.

mod renew;
mod rotate;

pub use renew::{finish_renewal, renew};
#[cfg(test)]
pub use rotate::RotationRefusal;
pub use rotate::{Rotation, rotate};

use crate::{
    clients::{self, ClientFiles},
    etcd::User,
    members,
    plan::{Draft, Refusal},
};

pub fn issue(draft: &mut Draft, user: &User, files: &ClientFiles) -> Result<(), Refusal> {
    members::require_working_cluster(draft, &[])?;
    clients::issue_outside_client(draft, user, files)
}

pub fn revoke(draft: &mut Draft, name: &str) -> Result<(), Refusal> {
    members::require_working_cluster(draft, &[])?;
    clients::revoke_outside_client(draft, name)
}
