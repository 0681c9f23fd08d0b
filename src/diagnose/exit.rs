//! Why a member's etcd does not run. What the host shows counts before what the journal says, because etcd reports a
//! full or read-only disk in the same words as damaged data.

use super::{Claim, Problem, ProblemId, Severity, advice};
use crate::{
    etcd::journal::{self, ExitCause, ExitReason},
    host::Activity,
    observe::{Machine, Member, Observed},
    report::{bytes, count, list},
};

/// Names a state of the host in which etcd cannot work, whatever its journal says.
pub fn unfit_host(observed: &Observed, member: &Member, machine: &Machine) -> Option<Problem> {
    let (host, etcd) = (&member.host, &machine.etcd);
    let fatal = |id, message: String, help: String| Claim::new(Severity::Fatal, id, Some(host), message, help);
    if let Some(mount_point) = &etcd.volume.unmounted {
        let message = format!("{}, so the member's data is out of reach", etcd.volume.why_unusable(&etcd.data_dir)?);
        let help = format!(
            "run `mount {mount_point}` on {host}, then run `quorate up`; if the volume is lost for good, mount an empty one there, or take it out of /etc/fstab and run `systemctl daemon-reload`, then run `quorate status`"
        );
        let evidence = format!("systemd has a mount unit for {mount_point}, and that unit is not active");
        return Some(fatal(ProblemId::NotMounted, message, help).with_evidence(evidence));
    }
    if let Some(message) = etcd.volume.why_unusable(&etcd.data_dir) {
        let help = format!(
            "read `dmesg` on {host}, repair the file system and mount it writable, then run `quorate up`; if the disk is dead, {}",
            advice::give_up_host(observed, member)
        );
        let evidence = format!("root cannot write to {}", etcd.data_dir);
        return Some(fatal(ProblemId::ReadOnly, message, help).with_evidence(evidence));
    }
    let settings = etcd.settings()?;
    (!machine.has_its_address() && !member.is_up()).then(|| {
        let message = format!("this host no longer has the address {}, on which its etcd listens", settings.ip);
        let otherwise = match observed.voters().count() {
            _ if machine.can_keep_its_peer_url() => {
                format!("point the name {} at it, then run `quorate up`", settings.advertise)
            }
            1 => format!("run `quorate restore --from-member {host}`"),
            _ => advice::replace(observed, member),
        };
        let help = format!(
            "give {host} that address again, then run `quorate up`; if the new address is to stay, {otherwise}"
        );
        let addresses = machine.facts.interfaces.iter().filter(|interface| interface.global);
        let addresses = list(addresses.map(|interface| interface.net.addr()));
        fatal(ProblemId::AddressGone, message, help).with_evidence(format!("the host's addresses: {addresses}"))
    })
}

/// Explains an etcd that has exited, or that keeps exiting.
pub fn exited(observed: &Observed, member: &Member, machine: &Machine) -> Problem {
    let (host, etcd) = (&member.host, &machine.etcd);
    let fatal = |id, message: String, help: String| Claim::new(Severity::Fatal, id, Some(host), message, help);
    let unexplained = || ExitReason { cause: ExitCause::Unknown, text: "its journal does not say why".into() };
    let ExitReason { cause, text } = journal::exit_reason(&etcd.journal).unwrap_or_else(unexplained);
    if etcd.unit.activity == Activity::Stopped && cause != ExitCause::Removed {
        return fatal(ProblemId::Stopped, "etcd is stopped".into(), "run `quorate up`".into())
            .with_evidence("etcd.service is inactive, and has not failed");
    }
    let space = etcd.volume.space;
    let cause = match cause {
        ExitCause::DamagedData | ExitCause::Unknown if space.is_some_and(|space| space.is_exhausted()) => {
            ExitCause::NoSpace
        }
        cause => cause,
    };
    let (id, what, help) = match cause {
        ExitCause::BadConfig => (
            ProblemId::Config,
            "etcd does not accept its config",
            "correct the setting if it comes from etcd.config in the inventory, then run `quorate up`".into(),
        ),
        ExitCause::NoMemory => (
            ProblemId::Memory,
            "etcd ran out of memory",
            format!(
                "free some memory on {host}, or raise a limit that `systemctl cat etcd` shows, then run `quorate up`"
            ),
        ),
        ExitCause::PortInUse => (
            ProblemId::PortInUse,
            "another process has etcd's port",
            format!("end the process that `ss -ltnp` on {host} shows on that port, then run `quorate up`"),
        ),
        ExitCause::PermissionDenied => (
            ProblemId::Permissions,
            "etcd cannot open one of its files",
            "run `quorate up`, which corrects owners and modes".into(),
        ),
        ExitCause::NoSpace if space.is_some_and(|space| space.lacks_inodes()) => (
            ProblemId::Disk,
            "the data disk has no inodes left",
            format!("delete files that are not etcd's from the disk of {}, then run `quorate up`", etcd.data_dir),
        ),
        ExitCause::NoSpace => (
            ProblemId::Disk,
            "the data disk has no space left",
            format!(
                "free some space on the disk of {}, but not from etcd's own files, then run `quorate up`",
                etcd.data_dir
            ),
        ),
        ExitCause::Removed | ExitCause::LostLog => {
            (ProblemId::LostData, "the cluster does not accept this member's data", advice::replace(observed, member))
        }
        ExitCause::DamagedData => (ProblemId::Corrupt, "etcd's data is damaged", advice::replace(observed, member)),
        ExitCause::Unknown => (
            ProblemId::Exited,
            "etcd exited for an unknown cause",
            format!("read `journalctl -u etcd` on {host} and fix what etcd complains of, then run `quorate up`"),
        ),
    };
    let room = space.filter(|_| id == ProblemId::Disk).map(|space| {
        let inodes = space.free_inodes.map(|free| format!(", and {free} inodes")).unwrap_or_default();
        format!("{} of {} are free{inodes}", bytes(space.free_bytes), bytes(space.total_bytes))
    });
    let restarts = format!("systemd has restarted etcd.service {}", count(etcd.unit.restarts as usize, "time"));
    let problem = fatal(id, format!("{what}: {text}"), help).with_evidence(restarts);
    room.into_iter().fold(problem, Problem::with_evidence)
}
