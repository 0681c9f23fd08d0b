//! Sends a request to etcd's leader, and repeats it through elections and lost replies.

use std::time::{Duration, Instant};

use super::{Apply, gate::observe_until_admitted, wait::with_diagnosis};
use crate::{
    error::{Error, ErrorId, Result},
    etcd::{Api, ApiError, ApiErrorKind, ApiResult, within},
    gate::Risk,
    host::HostName,
    observe::Observed,
};

/// etcd itself gives up on a request after seven seconds.
pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
pub(super) const RETRY_INTERVAL: Duration = Duration::from_millis(400);
/// etcd refuses a change of membership for five seconds after any member has connected, so retries last longer.
const MIN_RETRY_TIME: Duration = Duration::from_secs(8);

/// Repeats a request that is no risk to the quorum until etcd accepts it.
pub async fn ask_leader(apply: &Apply<'_>, request: impl AsyncFn(&Api) -> ApiResult<()>) -> Result<()> {
    retry_on_leader(apply, None, Risk::None, |_, accepted| accepted, async |api, _| request(api).await).await
}

/// Repeats a request until `is_done`, which is told whether etcd has just accepted the request. The gate is asked about
/// `risk` before every repetition. Progress is shown on the line of `host`.
pub async fn retry_on_leader(
    apply: &Apply<'_>,
    host: Option<&HostName>,
    risk: Risk,
    is_done: impl Fn(&Observed, bool) -> bool,
    request: impl AsyncFn(&Api, &Observed) -> ApiResult<()>,
) -> Result<()> {
    let refused = |why: &str| Error::failed(ErrorId::Etcd, format!("etcd refuses: {why}"));
    let (began, mut observed) = (Instant::now(), apply.observer.last());
    let mut last_reply = Err(ApiError::other("there is no leader"));
    while !is_done(&observed, false) {
        // If the leader's host does not answer, any voter forwards the request.
        let asked = observed.leader().or(observed.members.iter().find(|member| member.serves()));
        if let Some(api) = asked.and_then(|member| apply.observer.api(member).ok()) {
            match within(REQUEST_TIMEOUT, request(&api, &observed)).await {
                Ok(()) if is_done(&observed, true) => return Ok(()),
                Err(error) if error.is_permanent() => return Err(refused(&error.message)),
                reply => last_reply = reply,
            }
        }
        if began.elapsed() > apply.stall_timeout.max(MIN_RETRY_TIME) {
            let why =
                last_reply.err().map_or("it accepts the request, but nothing changes".into(), |error| error.message);
            return Err(with_diagnosis(apply, refused(&why), observed).await);
        }
        if let Err(error) = &last_reply {
            let is_settling = error.kind == ApiErrorKind::Unhealthy;
            apply.progress(
                host,
                if is_settling { "etcd wants all members connected for 5 s first" } else { &error.message },
            );
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
        observed = observe_until_admitted(apply, std::slice::from_ref(&risk)).await?;
    }
    Ok(())
}
