//! The `bin-dir` check: programs can be installed in the host's folder for them, and run from there.

use crate::{
    host::{BinDirState, Facts},
    inventory::{CalicoMode, Role},
    preflight::{CheckResult, Evidence, SurveyedHost},
};

pub fn check(evidence: &Evidence, host: &SurveyedHost) -> Vec<CheckResult> {
    let (cluster, Facts { bin_dir, bin_dir_state, .. }) = (evidence.cluster, &host.machine.facts);
    let gets_programs =
        host.has(Role::Etcd) || host.runs_kubernetes || host.runs_calico && cluster.calico.mode == CalicoMode::Host;
    let Some(BinDirState { is_in_use, fault }) = bin_dir_state.as_ref().filter(|_| gets_programs) else {
        return vec![];
    };
    vec![match (fault, is_in_use) {
        (Some(fault), false) => CheckResult::fail(
            format!("{bin_dir} {fault}, so no program can be installed there"),
            "set `bin_dir` to a folder that can be written to, and from which programs can run",
        ),
        // Most changes need no new program.
        (Some(fault), true) => CheckResult::warn(
            format!("{bin_dir} {fault}, so no program can be installed or upgraded there"),
            format!("mount {bin_dir} writable and without noexec"),
        ),
        (None, _) => CheckResult::pass(format!("programs go to {bin_dir}")),
    }]
}
