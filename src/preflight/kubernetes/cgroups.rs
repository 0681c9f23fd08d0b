//! The `cgroups` check: the host has the cgroup version and the controllers that the kubelet needs.

use crate::{
    preflight::{CheckResult, Evidence, SurveyedHost, survey::Survey},
    report::list,
};

const CONTROLLERS: [&str; 4] = ["cpu", "cpuset", "memory", "pids"];
/// From this minor version on, the kubelet refuses cgroup v1 unless it is told otherwise.
const FIRST_WITHOUT_V1: u64 = 35;

pub fn check(evidence: &Evidence, host: &SurveyedHost) -> Vec<CheckResult> {
    let kubelet = evidence.cluster.kubernetes.config.get("KubeletConfiguration");
    let refuses_v1 = kubelet.and_then(|config| config.get("failCgroupV1")?.as_bool());
    let is_new = evidence.kubernetes_version().is_some_and(|version| version.minor >= FIRST_WITHOUT_V1);
    vec![evaluate(&host.survey, refuses_v1.unwrap_or(is_new))]
}

fn evaluate(survey: &Survey, refuses_v1: bool) -> CheckResult {
    let is_v2 = survey.lists("cgroup-file-system", "cgroup2fs");
    if !is_v2 && refuses_v1 {
        let help = "boot with systemd.unified_cgroup_hierarchy=1 on the kernel's command line";
        return CheckResult::fail("the host uses cgroup v1, on which this kubelet does not start", help);
    }
    let is_enabled = |controller: &&str| match is_v2 {
        true => survey.text("/sys/fs/cgroup/cgroup.controllers").split_whitespace().any(|name| name == *controller),
        false => {
            survey.lines("/proc/cgroups").any(|line| line.split('\t').next() == Some(controller) && line.ends_with('1'))
        }
    };
    let missing: Vec<&str> = CONTROLLERS.into_iter().filter(|controller| !is_enabled(controller)).collect();
    match missing.first() {
        Some(first) => CheckResult::fail(
            format!("the kubelet needs the cgroup controllers {}", list(&missing)),
            format!("boot with cgroup_enable={first} on the kernel's command line, and without cgroup_disable"),
        ),
        None => CheckResult::pass(format!("cgroup {} has {}", if is_v2 { "v2" } else { "v1" }, list(CONTROLLERS))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::preflight::Status::{Fail, Pass};

    #[test]
    fn each_version_of_cgroups_lists_its_controllers_in_its_own_place() {
        let v2 = |controllers| {
            Survey::of(&[("cgroup-file-system", "cgroup2fs"), ("/sys/fs/cgroup/cgroup.controllers", controllers)])
        };
        assert_eq!(evaluate(&v2("cpuset cpu io memory pids"), true).status, Pass);
        assert_eq!(evaluate(&v2("cpuset cpu io pids"), true).status, Fail);
        let v1 = |memory: u8| {
            let table = format!("cpuset\t1\t1\t1\ncpu\t2\t1\t1\nmemory\t0\t1\t{memory}\npids\t3\t1\t1\n");
            Survey::of(&[("cgroup-file-system", "tmpfs"), ("/proc/cgroups", &table)])
        };
        assert_eq!(
            [evaluate(&v1(1), false), evaluate(&v1(1), true), evaluate(&v1(0), false)].map(|it| it.status),
            [Pass, Fail, Fail]
        );
    }
}
