//! Members that should save snapshots of themselves, and do not.

use super::{Claim, Problem, ProblemId};
use crate::{
    etcd::layout,
    inventory::Cluster,
    observe::{FailedBackup, Member, Observed},
    report::duration,
};

pub fn problems(cluster: &Cluster, observed: &Observed) -> Vec<Problem> {
    let problem = |voter: &Member| {
        let machine = observed.machine_of(voter).filter(|_| voter.serves())?;
        let is_wanted = cluster.etcd.backup.is_some() && cluster.etcd_host(&voter.host).is_some();
        let backups = &machine.etcd.backups;
        let (message, evidence, help) = if is_wanted && backups.foreign {
            (
                "this host has etcd-backup units that quorate did not write".into(),
                format!("those units lack quorate's first line, and there is no {}", layout::BACKUP_SCRIPT),
                "remove those units, then run `quorate up`",
            )
        } else if is_wanted && backups.timer.is_none() {
            let evidence = match backups.installed {
                true => format!("{} is inactive, or its files are not as quorate writes them", layout::BACKUP_TIMER),
                false => format!("the inventory sets etcd.backup, and there is no {}", layout::BACKUP_SCRIPT),
            };
            (
                "its backup timer is missing, stopped, edited or from an older quorate".into(),
                evidence,
                "run `quorate up`",
            )
        } else if let Some(FailedBackup { is_of_then, log }) =
            backups.failure.as_ref().filter(|_| !machine.backup_is_overdue())
        {
            let message = match is_of_then {
                true => "the command of etcd.backup.then has failed, so its last snapshot may be on this host only",
                false => "its backup timer has failed to save the last snapshot",
            };
            let evidence = format!("{} has failed: {}", layout::BACKUP_SERVICE, log.join("; "));
            let help = "fix what `journalctl -u etcd-backup` on that host complains of, then run `systemctl start etcd-backup` there";
            (message.into(), evidence, help)
        } else {
            let timer = backups.timer.as_ref().filter(|_| machine.backup_is_overdue())?;
            let message = match machine.backup_age() {
                Some(age) => format!("its backup timer has saved no snapshot for {}", duration(age)),
                None => "its backup timer has never saved a snapshot".into(),
            };
            let evidence = format!("the timer should save one in {} every {}", timer.dir, duration(timer.every));
            (message, evidence, "fix what `journalctl -u etcd-backup` on that host complains of")
        };
        Some(Claim::warning(ProblemId::Backup, Some(&voter.host), message, help).with_evidence(evidence))
    };
    observed.voters().filter_map(problem).collect()
}
