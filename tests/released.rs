//! The two promises to those who use the released quorate, commit 1224dbf: what it stored still opens, and what their
//! scripts rely on is still there.

mod binary;
mod command_line;
mod fixture;
mod inventory_keys;
mod json;
mod list;
mod stored_files;

/// Checks that the first `up` gives the members a certificate for etcdctl and a new backup timer, restarts none of
/// them, and leaves a second `up` nothing to do.
#[track_caller]
fn assert_migrates(lab: &crate::lab::Lab, members: &[&str]) {
    let problem_ids = || -> std::collections::BTreeSet<String> {
        let status = lab.assert_healthy(members.len());
        let ids = status["problems"].as_array().unwrap().iter().map(|problem| problem["id"].as_str().unwrap());
        // These warnings are about the inventory and about etcd's version, so no migration ends them.
        ids.filter(|id| !["kubeadm-reset", "watch-leak"].contains(id)).map(Into::into).collect()
    };
    assert_eq!(Vec::from_iter(problem_ids()), ["backup", "gateway-rights"]);
    let kept = "cd /etc/etcd; sha256sum etcd.yaml quorate.json pki/*ca.crt pki/server.* pki/peer.*";
    let state = || (lab.etcd_processes(members), members.iter().map(|host| lab.sh(host, kept)).collect::<Vec<_>>());
    let before = state();
    lab.quorate(&["up"]).success();
    assert_eq!(state(), before);
    assert_eq!(problem_ids().len(), 0);
    members.iter().for_each(|host| drop(lab.sh(host, ". /etc/etcd/etcdctl.env && etcdctl user list")));
    assert_eq!(lab.quorate_json(&["up"]).success().json()["steps"], serde_json::json!([]));
}
