//! Proves that a client on a host can read from every member.

use std::{io::ErrorKind, sync::Arc, time::Duration};

use futures::future::join_all;
use tokio::sync::Semaphore;

use super::ClientRole;
use crate::{
    apply::Apply,
    error::{Error, ErrorId, Result},
    etcd::{Api, Dial, Transport, Url, within},
    host::Host,
    pki::{self, Certificate, Identity},
    report::duration,
    secret::Secret,
};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

/// With hundreds of hosts, more connections to etcd at once would only queue for their handshakes, and take memory.
static CONNECTIONS: Semaphore = Semaphore::const_new(64);

enum Read {
    Succeeded,
    /// The host's sshd forbids forwarding, so nothing could be tried.
    NotTried,
    Failed(String),
}

/// Reads the keys under `prefix` from every serving member, with the files that the client has on `host`, and over
/// connections that this host makes.
pub async fn verify_access(apply: &Apply<'_>, host: &Host, role: ClientRole, prefix: &str) -> Result<()> {
    let files = host.files(role.paths()).await?;
    let [ca, cert, key] = role.paths().map(|path| files.get(path).map_or("", |file| &file.content));
    let identity = Identity { cert: cert.into(), key: Secret::new(key) };
    let tls = Arc::new(pki::client_config(&identity, &Certificate::parse_all(ca))?);
    let members = apply.observer.peek(|last| last.members.clone());
    let reads = members.iter().filter(|member| member.serves()).filter_map(|voter| {
        let (to, port) = voter.client_url.as_ref().and_then(Url::address_and_port)?;
        let dial =
            Dial { from: host.session.clone(), to: to.clone(), port, name: to, transport: Transport::Tls(tls.clone()) };
        Some(async move { (&voter.host, port, read(dial, prefix).await) })
    });
    let reads = join_all(reads).await;
    if reads.iter().any(|(.., read)| matches!(read, Read::NotTried)) {
        apply.report.warn(format!(
            "{}: its sshd forwards no connections, so quorate could not check that it reaches the members",
            host.name
        ));
    }
    let message = format!("{} cannot read from every member as {}", host.name, role.name());
    let mut error = Error::failed(ErrorId::CalicoReach, message)
        .help(format!("let {} reach the members listed above, then run `quorate calico apply`", host.name));
    for (member, port, read) in reads {
        if let Read::Failed(why) = read {
            error = error.detail(member, format!("{port}/tcp: {why}"));
        }
    }
    if error.details.is_empty() { Ok(()) } else { Err(error) }
}

async fn read(dial: Dial, prefix: &str) -> Read {
    match tokio::time::timeout(ANSWER_TIMEOUT, dial.from.forward(&dial.to.to_string(), dial.port)).await {
        Ok(Ok(_)) => {}
        Ok(Err(error)) if error.kind() == ErrorKind::Unsupported => return Read::NotTried,
        Ok(Err(error)) => return Read::Failed(error.to_string()),
        Err(_) => return Read::Failed(format!("no answer in {}: a firewall drops it", duration(ANSWER_TIMEOUT))),
    }
    let _turn = CONNECTIONS.acquire().await;
    let values = async { Api::connect(dial).await?.values(prefix).await };
    within(2 * ANSWER_TIMEOUT, values).await.map_or_else(|error| Read::Failed(error.message), |_| Read::Succeeded)
}
