//! Estimates a quantile from the buckets of a Prometheus histogram.

use std::time::Duration;

/// Each bucket is an upper bound in seconds, and the number of samples up to that bound. The result is the bound of the
/// bucket that holds the 99th percentile, or the last finite bound. It is `None` without samples.
pub fn p99(buckets: &[(f64, f64)]) -> Option<Duration> {
    let total = buckets.iter().map(|(_, count)| *count).reduce(f64::max).filter(|total| *total > 0.0)?;
    let finite = || buckets.iter().filter(|(bound, _)| bound.is_finite());
    let enough = finite().filter(|(_, count)| *count >= total * 0.99).map(|(bound, _)| *bound).reduce(f64::min);
    Duration::try_from_secs_f64(enough.or(finite().map(|(bound, _)| *bound).reduce(f64::max))?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_percentile_is_the_bound_of_its_bucket() {
        let of = |counts: [f64; 3]| p99(&[0.25, 0.5, f64::INFINITY].into_iter().zip(counts).collect::<Vec<_>>());
        assert_eq!(of([0.0, 0.0, 0.0]), None);
        assert_eq!(of([99.0, 99.0, 100.0]), Some(Duration::from_millis(250)));
        assert_eq!(of([98.0, 100.0, 100.0]), Some(Duration::from_millis(500)));
        assert_eq!(of([0.0, 0.0, 100.0]), Some(Duration::from_millis(500)));
    }
}
