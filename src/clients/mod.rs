//! The clients of etcd, with their certificates and users: the admin, the API server, Calico, and outside clients.

mod apply;
mod files;
mod member_users;
mod name;
mod observe;
mod outside;
mod plan;
mod refusal;
mod role;
mod step;
mod verify;

pub use apply::{add_ca_to_change, add_certificate_to_change, issue_certificate};
pub use files::ClientFiles;
pub use member_users::{grant_etcdctl_users, revoke_former_members, revoke_server_users};
pub use name::ClientName;
pub use observe::ClientCertificate;
pub use outside::{add_access_to_last, issue_outside_client, revoke_outside_client};
pub use plan::*;
pub use role::ClientRole;
pub use step::ClientStep;
pub use verify::verify_access;
