//! The `clock` check: the hosts agree on the time. Only a difference that exceeds the measurement error counts.

use std::time::Duration;

use crate::{
    host::HostName,
    preflight::{CheckResult, Evidence, survey::Offset},
    report::duration,
};

/// The largest difference allowed, in seconds. etcd itself logs warnings above it.
const LIMIT: f64 = 1.0;

pub fn check(evidence: &Evidence) -> Vec<CheckResult> {
    let unread = evidence.selected_hosts().filter(|host| host.offset.is_none());
    let unread = unread.map(|host| CheckResult::skip("its clock could not be read").on(host.name));
    let mut results = evaluate(evidence.hosts.iter().filter_map(|host| Some((host.name, host.offset?))).collect());
    results
        .retain(|result| result.host.as_ref().is_none_or(|host| evidence.host(host).is_some_and(|it| it.is_selected)));
    results.into_iter().chain(unread).collect()
}

fn evaluate(mut clocks: Vec<(&HostName, Offset)>) -> Vec<CheckResult> {
    clocks.sort_by(|a, b| a.1.middle().total_cmp(&b.1.middle()));
    // The median clock is taken to be right. If there are two medians, the one nearer to the controller's clock wins.
    let middles = [clocks.len().saturating_sub(1) / 2, clocks.len() / 2].into_iter().filter_map(|n| clocks.get(n));
    let Some(median) = middles.min_by(|a, b| a.1.middle().abs().total_cmp(&b.1.middle().abs())) else { return vec![] };
    let slowest = clocks.iter().min_by(|a, b| a.1.max.total_cmp(&b.1.max));
    let fastest = clocks.iter().max_by(|a, b| a.1.min.total_cmp(&b.1.min));
    let distance_from_median = |offset: Offset| (offset.middle() - median.1.middle()).abs();

    let of_host = |(name, own): &(&HostName, Offset)| {
        let disagrees_with = |other: &&(&HostName, Offset)| {
            own.gap(other.1) > LIMIT && distance_from_median(*own) >= distance_from_median(other.1)
        };
        let result = match [Some(median), slowest, fastest].into_iter().flatten().find(disagrees_with) {
            Some((other, theirs)) => CheckResult::fail(
                format!("its clock is {} that of {other}, and the limit is {LIMIT} s", difference(*own, *theirs)),
                "start its time service, or step its clock with `chronyc makestep` while etcd is stopped there",
            ),
            None if clocks.len() == 1 => CheckResult::skip("there is no other host to compare it with"),
            None if own.error() > LIMIT => CheckResult::skip(format!(
                "it answers too slowly for its clock to be compared: the measurement error is {}",
                span(own.error())
            )),
            None => CheckResult::pass(format!("within {LIMIT} s of the others")),
        };
        result.on(name)
    };
    let controller = (Offset::CONTROLLER.gap(median.1) > LIMIT).then(|| {
        let message = format!("this machine's clock is {} that of the hosts", difference(Offset::CONTROLLER, median.1));
        CheckResult::warn(
            message,
            "run `timedatectl set-ntp true` on this machine; if its clock is right, correct the hosts' clocks",
        )
    });
    let mut by_name = clocks.clone();
    by_name.sort_by_key(|(name, _)| *name);
    by_name.iter().map(of_host).chain(controller).collect()
}

fn difference(own: Offset, other: Offset) -> String {
    let ahead = own.middle() - other.middle();
    format!("{} {}", span(ahead), if ahead > 0.0 { "ahead of" } else { "behind" })
}

fn span(seconds: f64) -> String {
    duration(Duration::try_from_secs_f64(seconds.abs()).unwrap_or(Duration::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::preflight::Status::{self, *};

    /// Returns one status for each host, followed by the controller's status if it has a finding.
    fn statuses(clocks: &[(f64, f64)]) -> Vec<Status> {
        let names: Vec<HostName> = (0..clocks.len() as u64).map(HostName::hex).collect();
        let offsets = clocks.iter().map(|(ahead, error)| Offset { min: ahead - error, max: ahead + error });
        evaluate(names.iter().zip(offsets).collect()).iter().map(|result| result.status).collect()
    }

    #[test]
    fn the_odd_ones_are_named() {
        assert_eq!(statuses(&[(0.0, 0.1), (5.0, 0.1), (0.0, 0.1)]), [Pass, Fail, Pass]);
        assert_eq!(statuses(&[(-9.0, 0.1), (0.0, 0.1)]), [Fail, Pass]);
        assert_eq!(statuses(&[(0.0, 0.0), (0.0, 0.0), (0.0, 0.0), (5.0, 0.0), (-9.0, 0.0)])[2..], [Pass, Fail, Fail]);
        assert_eq!(statuses(&[(-0.6, 0.0), (0.0, 0.0), (0.7, 0.0)]), [Pass, Pass, Fail]);
    }

    #[test]
    fn a_slow_answer_is_no_failure() {
        assert_eq!(statuses(&[(0.0, 0.1), (0.0, 0.1), (1.8, 0.9)]), [Pass; 3]);
        assert_eq!(statuses(&[(0.0, 0.1), (0.0, 0.1), (3.0, 3.0)]), [Pass, Pass, Skip]);
    }

    #[test]
    fn a_wrong_controller_only_warns() {
        assert_eq!(statuses(&[(-18e3, 0.1); 3]), [Pass, Pass, Pass, Warn]);
    }
}
