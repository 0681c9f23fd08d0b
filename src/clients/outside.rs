//! Plans the access of outside clients, which quorate gives files and an etcd user, and does not set up.

use std::time::Duration;

use super::{ClientFiles, ClientName, ClientStep, refusal::ClientRefusal, revoke};
use crate::{
    ca,
    error::{Error, ErrorId, Result},
    etcd::{Access, ApiErrorKind, Auth, User, within},
    gate::GateRefusal,
    observe::Observer,
    pki::TrustDomain,
    plan::{Draft, Refusal},
    report::list,
    secret::Secret,
};

const KUBERNETES_KEYS: &str = "/registry/";

/// Adds to the last observation the role and the password that `user` has now.
pub async fn add_access_to_last(observer: &Observer<'_>, user: &User, files: &ClientFiles) -> Result<()> {
    let Some(api) = observer.peek(|last| observer.api(last.data_source()?).ok()) else { return Ok(()) };
    let password = files.has_password.then(|| files.read_password()).transpose()?;
    let ask = async {
        let has_other_password = match &password {
            None => false,
            Some(password) => {
                match api.try_password(&user.name, password.as_ref().unwrap_or(&Secret::new("-"))).await {
                    // While auth is off, etcd tells nothing of passwords, and a password in the folder is taken to be the one.
                    Err(error) if error.kind == ApiErrorKind::AuthNotEnabled => password.is_none(),
                    outcome => outcome.is_err_and(|error| error.kind != ApiErrorKind::NoPassword),
                }
            }
        };
        Ok((api.permissions(&user.name).await?, has_other_password))
    };
    let (permissions, has_other_password) = within(Duration::from_secs(10), ask)
        .await
        .map_err(|why| Error::failed(ErrorId::Etcd, format!("cannot read the etcd role {}: {why}", user.name)))?;
    observer.amend_last(|last| {
        if let Some(auth) = &mut last.auth {
            auth.roles.insert(user.name.clone(), permissions);
            auth.other_passwords
                .extend(auth.users.keys().filter(|name| has_other_password && **name == user.name).cloned());
        }
    });
    Ok(())
}

/// Gives an outside client its etcd user and writes its files.
pub fn issue_outside_client(draft: &mut Draft, user: &User, files: &ClientFiles) -> Result<(), Refusal> {
    let auth = current_auth(draft)?;
    require_available(&auth, user, files)?;
    ca::require_signer(&draft.predicted, TrustDomain::Client)?;
    warn_of_side_effects(draft, &auth, user);
    if files.has_password {
        // The password is on disk before etcd gets it, so that a kill cannot lose it.
        draft.push(ClientStep::WriteFiles(files.clone()))?;
        return draft.push(ClientStep::GrantWithPassword(user.clone(), files.clone()));
    }
    // The user is added even while auth is off, so that turning auth on does not lock this client out. A user with
    // prefixes is always granted again, because they may have changed.
    if user.access != Access::Root || !auth.has(user) {
        draft.push(ClientStep::Grant(vec![user.clone()]))?;
    }
    draft.push(ClientStep::WriteFiles(files.clone()))
}

fn warn_of_side_effects(draft: &mut Draft, auth: &Auth, User { name, access }: &User) {
    if draft.predicted.keys.next.client.is_some() {
        draft.warn(
            "the old CA still signs: issue this certificate again once `quorate certs rotate-ca` has run to its end",
        );
    }
    let lost: Vec<_> = auth.roles.get(name).into_iter().flatten().filter(|it| !access.has(it)).collect();
    if *access != Access::Root && !lost.is_empty() {
        draft.warn_and_ask_on_terminal(format!(
            "the etcd role {name} exists, and loses its permission to {}",
            list(lost)
        ));
    }
    let is_kubernetes_meant = *access != Access::Root || draft.cluster.api_server_hosts().next().is_some();
    if is_kubernetes_meant && access.reaches_into(KUBERNETES_KEYS) {
        draft.warn_and_ask_on_terminal(format!(
            "{name} gets keys under {KUBERNETES_KEYS}, where Kubernetes keeps its objects and Secrets, past all of Kubernetes' own access control"
        ));
    }
    if *access != Access::Root && !auth.enabled {
        draft.warn(format!("auth is off, so {name} may use every key until etcd.auth is turned on"));
    }
    if auth.other_passwords.contains(name) {
        draft.warn(format!(
            "the etcd user {name} exists, and any password that it has stops working; to keep that password, put {name}.password into the folder first"
        ));
        draft.ask_first();
    }
}

pub fn revoke_outside_client(draft: &mut Draft, name: &str) -> Result<(), Refusal> {
    let auth = current_auth(draft)?;
    if !auth.enabled {
        return Err(ClientRefusal::AuthOff { needed_by: "revoking" }.into());
    }
    if !auth.users.contains_key(name) {
        let known = match list(auth.users.keys().filter(|name| name.parse::<ClientName>().is_ok())) {
            names if names.is_empty() => "it has no outside clients".into(),
            names => format!("its outside clients are {names}"),
        };
        draft.warn(format!("nothing is revoked, because etcd has no user {name}; {known}"));
    }
    revoke(draft, [name.into()])
}

fn current_auth(draft: &Draft) -> Result<Auth, Refusal> {
    Ok(draft.predicted.auth.clone().ok_or(GateRefusal::NoQuorum)?)
}

/// Requires that `user` can get just the access that is asked for, and that no other user's access changes with it.
fn require_available(auth: &Auth, user: &User, files: &ClientFiles) -> Result<(), ClientRefusal> {
    let (name, is_confined) = (user.name.clone(), user.access != Access::Root);
    // A client of the gateway needs its password before auth is turned on, or it would be cut off meanwhile.
    if is_confined && !auth.enabled && !files.has_password {
        return Err(ClientRefusal::AuthOff { needed_by: "--prefix" });
    }
    if files.has_password && auth.may_lend_rights() {
        return Err(ClientRefusal::GatewayLendsRights);
    }
    if let Some(roles) = auth.users.get(&name).filter(|roles| roles.iter().any(|role| role != user.role())) {
        return Err(ClientRefusal::UserExists { name, roles: roles.iter().cloned().collect() });
    }
    let holders = auth.users.iter().filter(|(other, roles)| **other != name && roles.contains(&name));
    let users: Vec<String> = holders.map(|(other, _)| other.clone()).collect();
    if is_confined && !users.is_empty() { Err(ClientRefusal::RoleExists { name, users }) } else { Ok(()) }
}
