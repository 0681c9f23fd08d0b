//! The first use of a password. Hosts often share a directory service that counts failed logins, so only one host at a
//! time may try a password until one has accepted it, and none after one has refused it.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Failure;

pub struct Trial {
    /// Has one permit, and is closed once there is an outcome.
    permits: Arc<Semaphore>,
    /// How many tries have begun.
    tries: AtomicUsize,
    outcome: OnceLock<Result<(), Failure>>,
}

impl Default for Trial {
    fn default() -> Self {
        Self { permits: Semaphore::new(1).into(), tries: 0.into(), outcome: OnceLock::new() }
    }
}

impl Trial {
    /// Waits until the caller may try the password. If no try begins or ends before `patience` completes, the host that
    /// has the turn is taken to hang, and one waiting host goes ahead.
    pub async fn turn<F: Future>(self: Arc<Self>, patience: impl Fn() -> F) -> Result<Turn, Failure> {
        let permit = loop {
            let seen = self.tries.load(Relaxed);
            tokio::select! {
                biased;
                permit = self.permits.clone().acquire_owned() => break permit.ok(),
                _ = patience() => {}
            }
            if self.tries.compare_exchange(seen, seen + 1, Relaxed, Relaxed).is_ok() {
                break None;
            }
        };
        self.outcome.get().cloned().transpose()?;
        let turn = Turn { trial: self, _permit: permit };
        turn.renew();
        Ok(turn)
    }
}

pub struct Turn {
    trial: Arc<Trial>,
    _permit: Option<OwnedSemaphorePermit>,
}

impl Turn {
    /// Tells the waiting hosts that a further try begins.
    pub fn renew(&self) {
        self.trial.tries.fetch_add(1, Relaxed);
    }

    pub fn is_undecided(&self) -> bool {
        self.trial.outcome.get().is_none()
    }

    /// Only the first outcome counts.
    pub fn decide(&self, outcome: Result<(), Failure>) {
        let _ = self.trial.outcome.set(outcome);
        self.trial.permits.close();
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use futures::{FutureExt, poll};
    use tokio::sync::Notify;

    use super::*;
    use crate::ssh::FailureKind;

    #[tokio::test]
    async fn one_host_overtakes_a_hung_one_and_its_refusal_stops_the_rest() {
        let (trial, timeout) = (Arc::<Trial>::default(), Notify::new());
        let _hung = trial.clone().turn(pending::<()>).await.unwrap();
        let [mut second, mut third] = [(); 2].map(|()| trial.clone().turn(|| timeout.notified()).boxed_local());
        assert!(poll!(&mut second).is_pending() && poll!(&mut third).is_pending());
        timeout.notify_waiters();
        let second = second.await.unwrap();
        assert!(poll!(&mut third).is_pending());
        let refusal = Failure::new(FailureKind::Sudo, "wrong");
        second.decide(Err(refusal.clone()));
        assert_eq!(third.await.err(), Some(refusal));
    }
}
