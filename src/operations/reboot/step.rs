//! The step that reboots a host, and ends when the host and its member are back.

use std::{
    fmt,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use futures::future::try_join_all;

use crate::{
    apply::{Apply, Perform},
    error::{Error, ErrorId, Result},
    gate::Risk,
    host::{Host, HostName},
    members::{self, Update},
    observe::Observed,
    plan::Action,
    report::duration,
    ssh::Script,
};

const LOGIN_INTERVAL: Duration = Duration::from_secs(1);
/// A host that shuts down may accept a login and then fall silent.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Debug)]
pub struct RebootStep {
    pub host: HostName,
    /// True if the cluster is too small to keep its quorum meanwhile.
    pub outage: bool,
    pub boot_timeout: Duration,
}

impl Action for RebootStep {
    fn host(&self) -> Option<&HostName> {
        Some(&self.host)
    }

    fn risk(&self) -> Risk {
        if self.outage { Risk::PausesSmallCluster(self.host.clone()) } else { Risk::StopsMember(self.host.clone()) }
    }

    fn changes_anything(&self) -> bool {
        true
    }

    fn predict(&self, cluster: &mut Observed) {
        if let Some(peer_url) = cluster.member_on(&self.host).map(|member| member.peer_url.clone()) {
            members::predict_member_up(cluster, &peer_url);
        }
    }
}

impl fmt::Display for RebootStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("reboot, and wait until the host is back")
    }
}

#[async_trait(?Send)]
impl Perform for RebootStep {
    async fn prepare(&self, apply: &Apply<'_>) -> Result<()> {
        if self.has_member(apply) {
            members::require_accepted_config(apply, &self.host, &Update::default()).await?;
            members::require_open_parents(apply, &self.host, &Update::default()).await?;
        }
        Ok(())
    }

    async fn perform(&self, apply: &Apply<'_>) -> Result<()> {
        match self.has_member(apply) {
            true => members::await_return_after(apply, &self.host, self.reboot(apply)).await,
            false => self.reboot(apply).await,
        }
    }
}

impl RebootStep {
    fn has_member(&self, apply: &Apply<'_>) -> bool {
        apply.observer.peek(|last| last.member_on(&self.host).is_some())
    }

    async fn reboot(&self, apply: &Apply<'_>) -> Result<()> {
        let fleet = &apply.observer.fleet;
        let old = fleet.host(&self.host)?;
        let old_boot = old.boot_id().await?;
        match old.run(Script::new("reboot", "systemctl --no-block reboot")).await {
            // The connection may end before the reply arrives.
            Err(error) if error.id != ErrorId::Ssh => return Err(error),
            Ok(_) | Err(_) => {}
        }
        let new = self.await_other_boot(apply, &old_boot).await?;
        apply.observer.mark_changed(&self.host);
        fleet.replace(new).await?;
        // The host may be the bastion of others, whose connections have then ended too.
        let revive = async |host: &Host| {
            if host.boot_id().await.is_err()
                && let Ok(new) = fleet.connect_again(&host.name).await
            {
                fleet.replace(new).await?;
            }
            Ok(())
        };
        try_join_all(fleet.connected().map(revive)).await.map(drop)
    }

    async fn await_other_boot(&self, apply: &Apply<'_>, old_boot: &str) -> Result<Host> {
        let began = Instant::now();
        loop {
            tokio::time::sleep(LOGIN_INTERVAL).await;
            let attempt = async {
                let host = apply.observer.fleet.connect_again(&self.host).await?;
                host.boot_id().await.map(|boot| (host, boot))
            };
            let seen = match tokio::time::timeout(ATTEMPT_TIMEOUT, attempt).await {
                Ok(Ok((host, boot))) if boot != old_boot => return Ok(host),
                Ok(Ok(_)) => "the host has not shut down yet".into(),
                Ok(Err(error)) => error.message,
                Err(_) => "the host does not answer".into(),
            };
            if began.elapsed() > self.boot_timeout {
                let message = format!("the host is not back after {}: {seen}", duration(self.boot_timeout));
                return Err(Error::failed(ErrorId::Reboot, message).on(&self.host).help(
                    "look at that host's console; when it is back, run `quorate up`. No further host was rebooted",
                ));
            }
            apply.progress(Some(&self.host), seen);
        }
    }
}
