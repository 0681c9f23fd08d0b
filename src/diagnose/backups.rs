//! Members that should save snapshots of themselves, and do not.

use super::{Problem, ProblemId};
use crate::{
    inventory::Cluster,
    observe::{Member, Observed},
    report::duration,
};

pub fn problems(cluster: &Cluster, observed: &Observed) -> Vec<Problem> {
    let problem = |voter: &Member| {
        let machine = observed.machine_of(voter).filter(|_| voter.serves())?;
        let is_wanted = cluster.etcd.backup.is_some() && cluster.etcd_host(&voter.host).is_some();
        let backups = &machine.etcd.backups;
        let (message, help) = if is_wanted && backups.foreign {
            (
                "this host has etcd-backup units that quorate did not write".into(),
                "remove those units, then run `quorate up`",
            )
        } else if is_wanted && backups.timer.is_none() {
            ("its backup timer is missing, stopped, edited or from an older quorate".into(), "run `quorate up`")
        } else if machine.backup_is_overdue() {
            let message = match machine.backup_age() {
                Some(age) => format!("its backup timer has saved no snapshot for {}", duration(age)),
                None => "its backup timer has never saved a snapshot".into(),
            };
            (message, "read `journalctl -u etcd-backup` on that host")
        } else {
            return None;
        };
        Some(Problem::warning(ProblemId::Backup, Some(&voter.host), message as String, help))
    };
    observed.voters().filter_map(problem).collect()
}
