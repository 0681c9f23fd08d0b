//! The steps of the certificate commands, and the wait for the user's CA.

use std::time::{Duration, Instant};

use super::Apply;
use crate::{
    error::{Error, ErrorId, Result},
    etcd::layout,
    host::{Change, HostName},
    pki::{CaId, Certificate, TrustDomain},
    plan::CertStep,
    report::{duration, list},
    state::Unready,
};

const POLL: Duration = Duration::from_millis(200);
/// Files that have just appeared may still be being written.
const SETTLING: Duration = Duration::from_secs(2);

impl Apply<'_> {
    pub(super) async fn certs(&self, step: &CertStep) -> Result<()> {
        let (keyring, now) = (&self.observer.keyring, self.observer.peek(|last| last.now));
        match step {
            CertStep::Adopt { domain, cas } => keyring.trust(*domain, &self.certificates_of(*domain, cas)?),
            CertStep::Propose(domain) => keyring.propose(*domain, &self.observer.cluster.name, now),
            CertStep::Switch(domain) => keyring.switch(*domain),
            CertStep::DropOld(domain) => keyring.drop_old(*domain),
            CertStep::Stop { host } => self.stop_member(host).await,
            CertStep::Issue(files) => files.issue(keyring, now),
        }
    }

    fn certificates_of(&self, domain: TrustDomain, cas: &[CaId]) -> Result<Vec<Certificate>> {
        let hosts = self.observer.last().hosts.into_keys();
        let known: Vec<Certificate> = hosts
            .filter_map(|host| self.observer.credentials(&host))
            .flat_map(|own| own.get(domain).trusted.clone())
            .collect();
        let find = |id: &CaId| known.iter().find(|ca| CaId::from(*ca) == *id).cloned();
        let changed =
            || Error::failed(ErrorId::Outdated, "the members' CAs have changed meanwhile").help("run this again");
        cas.iter().map(find).collect::<Option<_>>().ok_or_else(changed)
    }

    async fn stop_member(&self, host: &HostName) -> Result<()> {
        let mut change = Change::default();
        change.stop(layout::UNIT);
        self.observer.hang_up(host);
        self.send(host, change).await
    }

    /// Up to `pki.wait`. Ends with a fresh look, in which the CA is ready.
    pub async fn await_own_ca(&self, mut unready: Unready) -> Result<()> {
        let (limit, began) = (self.observer.cluster.pki.wait, Instant::now());
        let (mut awaited, mut last_missing) = (Vec::new(), None::<Instant>);
        loop {
            match &unready {
                Unready::Missing(files) if began.elapsed() < limit => {
                    if *files != awaited {
                        let names = list(files.iter().map(|file| file.display()));
                        self.report.phase(format!("wait up to {} for your CA: {names}", duration(limit)));
                        awaited.clone_from(files);
                    }
                    last_missing = Some(Instant::now());
                }
                Unready::Missing(_) if !limit.is_zero() => {
                    let error = Error::from(unready).help("put that in place and run this again");
                    return Err(error.detail("pki.wait", format!("waited {}", duration(limit))));
                }
                Unready::Unusable(_) if last_missing.is_some_and(|then| then.elapsed() < SETTLING) => {}
                _ => return Err(unready.into()),
            }
            tokio::time::sleep(POLL).await;
            match self.observer.keyring.keys()?.own {
                Some(Err(still)) => unready = still,
                _ => return self.observer.observe().await.map(drop),
            }
        }
    }
}
