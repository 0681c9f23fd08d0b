//! Carries out the steps of the hand-off.

mod checks;
mod hosts;
mod kubernetes;

use super::Apply;
use crate::{
    calico::Client,
    error::Result,
    pki::{Certificate, Identity, TrustDomain},
    plan::Task,
    secret::Secret,
};

impl Apply<'_> {
    pub(super) async fn hand_off(&self, task: &Task) -> Result<()> {
        match task {
            Task::Install(install) => self.install_calico(install).await,
            Task::Verify { host, clients, felix, completes } => {
                self.verify_host(host, clients, *felix, *completes).await
            }
            Task::Ping { hosts, settings } => self.ping(hosts, settings).await,
            Task::Prepare(prepare) => self.prepare_handoff(prepare),
            Task::Apply(settings) => self.apply_calico(settings.network).await,
            Task::AwaitRollout => self.await_rollout().await,
            Task::Uninstall { host, parts, rest, deregister } => {
                self.uninstall_calico(host, parts, rest.as_ref(), *deregister).await
            }
        }
    }

    fn issue_client(&self, client: Client, current: Option<(&str, &str)>) -> Result<Identity> {
        let current = current.map(|(cert, key)| Identity { cert: cert.into(), key: Secret::new(key) });
        let current = current.filter(|own| Certificate::parse(&own.cert).is_some_and(|cert| cert.matches(&own.key)));
        let now = self.observer.peek(|last| last.now);
        self.observer.keyring.signer(TrustDomain::Client, now)?.renew(&client.request(), current.as_ref(), now)
    }
}
