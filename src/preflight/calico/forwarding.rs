//! The `forwarding` check: firewalld lets pod traffic pass. Its forward chain ends in a reject, which no rule of Calico
//! in another table can overrule.

use super::CalicoFix;
use crate::preflight::{CheckResult, Evidence, SurveyedHost, fix::Fix};

pub fn check(evidence: &Evidence, host: &SurveyedHost) -> Vec<CheckResult> {
    let pool = evidence.cluster.calico.pod_cidr;
    let mut trusted =
        host.survey.text("trusted-sources").split_whitespace().filter_map(|net| net.parse::<ipnet::IpNet>().ok());
    vec![if !host.survey.runs("firewalld") {
        CheckResult::pass("firewalld does not run")
    } else if host.survey.lists("default-zone", "trusted") || trusted.any(|net| net.contains(&pool)) {
        CheckResult::pass(format!("firewalld trusts {pool}"))
    } else {
        let help = format!("firewall-cmd --zone=trusted --add-source={pool}, and again with --permanent, or add --fix");
        CheckResult::fail(format!("firewalld would reject the traffic that is forwarded for pods in {pool}"), help)
            .fixed_by(Fix::Calico(CalicoFix::TrustPool(pool)))
    }]
}
