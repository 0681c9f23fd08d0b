//! Changes the CAs in the state folder, and waits for the operator's own CA.

use std::time::{Duration, Instant};

use async_trait::async_trait;

use super::CaStep;
use crate::{
    apply::{Apply, Perform},
    error::{Error, ErrorId, Result},
    observe::Observer,
    pki::{CaId, Certificate, TrustDomain},
    report::{duration, list},
    state::OwnCaError,
};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// A file that has just appeared may still be incomplete for this long.
const WRITE_TIME: Duration = Duration::from_secs(2);

#[async_trait(?Send)]
impl Perform for CaStep {
    async fn perform(&self, apply: &Apply<'_>) -> Result<()> {
        let Observer { keyring, cluster, .. } = apply.observer;
        match self {
            Self::Create(domain) => keyring.create(*domain, &cluster.name, apply.now()),
            Self::Import { domain, cas } => keyring.trust(*domain, &find_on_members(apply.observer, *domain, cas)?),
            Self::Propose(domain) => keyring.propose(*domain, &cluster.name, apply.now()),
            Self::Switch(domain) => keyring.switch(*domain),
            Self::DropOld(domain) => keyring.drop_old(*domain),
        }
    }
}

fn find_on_members(observer: &Observer<'_>, domain: TrustDomain, cas: &[CaId]) -> Result<Vec<Certificate>> {
    let credentials = observer.last().hosts.into_keys().filter_map(|host| observer.credentials(&host));
    let known: Vec<Certificate> = credentials.flat_map(|own| own.get(domain).trusted.clone()).collect();
    let find = |id: &CaId| known.iter().find(|ca| CaId::from(*ca) == *id).cloned();
    cas.iter().map(find).collect::<Option<_>>().ok_or_else(|| {
        Error::failed(ErrorId::Outdated, "the members' CAs have changed since the plan was made")
            .help("run the same command again")
    })
}

/// Waits up to `pki.wait` for the operator's own CA, and then observes the cluster again.
pub async fn await_own_ca(apply: &Apply<'_>, mut error: OwnCaError) -> Result<()> {
    let (limit, began) = (apply.observer.cluster.pki.wait, Instant::now());
    let (mut announced, mut last_missing) = (Vec::new(), None::<Instant>);
    loop {
        match &error {
            OwnCaError::Missing(files) if began.elapsed() < limit => {
                if *files != announced {
                    let names = list(files.iter().map(|file| file.display()));
                    apply.report.phase(format!("wait up to {} for your CA: {names}", duration(limit)));
                    announced.clone_from(files);
                }
                last_missing = Some(Instant::now());
            }
            OwnCaError::Missing(_) if !limit.is_zero() => {
                let missing = Error::from(error).help("put your CA's files in place, and run the same command again");
                return Err(missing.detail("pki.wait", format!("waited {}", duration(limit))));
            }
            OwnCaError::Unusable(_) if last_missing.is_some_and(|then| then.elapsed() < WRITE_TIME) => {}
            OwnCaError::Missing(_) | OwnCaError::Unusable(_) => return Err(error.into()),
        }
        tokio::time::sleep(POLL_INTERVAL).await;
        match apply.observer.keyring.keys()?.own {
            Some(Err(still_failing)) => error = still_failing,
            Some(Ok(_)) | None => return apply.observer.observe().await.map(drop),
        }
    }
}
