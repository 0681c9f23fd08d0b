//! The `existing` check: the host has no etcd other than this cluster's.

use crate::{
    etcd::layout,
    preflight::{CheckResult, Evidence, SurveyedHost},
};

pub fn check(evidence: &Evidence, host: &SurveyedHost) -> Vec<CheckResult> {
    let (etcd, unit) = (&host.machine.etcd, layout::UNIT);
    let is_ours = evidence.observed.is_ours(host.machine);
    vec![if let Some(foreign) = &etcd.foreign {
        CheckResult::fail(
            format!("it has an etcd that quorate did not install: {foreign}"),
            format!("if it is no longer needed: systemctl disable --now {unit}, and move those files away"),
        )
    } else if etcd.unit.masked {
        CheckResult::fail(format!("{unit} is masked"), format!("systemctl unmask {unit}"))
    } else if let Some(marker) = etcd.marker.as_ref().filter(|_| etcd.generation().is_some() && !is_ours) {
        CheckResult::fail(
            format!(
                "it holds the etcd of another cluster: {}, generation {}",
                marker.cluster, marker.generation.number
            ),
            "remove the host from that cluster, then run `quorate reset` for the host with that cluster's inventory",
        )
    } else {
        CheckResult::pass(if is_ours { "its etcd is this cluster's" } else { "no etcd is installed" })
    }]
}
