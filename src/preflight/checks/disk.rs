//! The `disk` check: the data folder is within etcd's reach, survives a reboot, is writable, and has enough free space.

use crate::{
    preflight::{CheckResult, Evidence, SurveyedHost, or_pass, survey::Survey},
    report::bytes,
};

pub fn check(evidence: &Evidence, host: &SurveyedHost) -> Vec<CheckResult> {
    const USUAL: &str = "/var/lib/etcd";
    let etcd = &evidence.cluster.etcd;
    let has_volume = host.survey.lines("/proc/self/mountinfo").any(|mount| mount.split(' ').nth(4) == Some(USUAL));
    if has_volume && !etcd.is_data_dir_set && etcd.data_dir != USUAL {
        return vec![CheckResult::fail(
            format!(
                "a volume is mounted at {USUAL}, but with Kubernetes the data goes to {}, because `kubeadm reset` empties {USUAL}",
                etcd.data_dir
            ),
            format!("mount the volume at {} instead, or accept that risk with `etcd.data_dir: {USUAL}`", etcd.data_dir),
        )];
    }
    evaluate(&host.survey, &evidence.cluster.etcd.data_dir, host.needs.minimum.disk_mb * 1_000_000)
}

fn evaluate(survey: &Survey, folder: &str, needed: u64) -> Vec<CheckResult> {
    const ELSEWHERE: &str = "or set `etcd.data_dir` to a folder on a disk";
    if let Some(path) = survey.lines("not-a-folder").next() {
        return vec![CheckResult::fail(format!("{path} is not a folder"), format!("move it away, {ELSEWHERE}"))];
    }
    let closed = survey.lines("closed-parent").next().map(|parent| {
        let message = format!("the user etcd cannot enter {parent}, so it cannot reach {folder}");
        CheckResult::fail(message, format!("chmod o+x {parent}, or set `etcd.data_dir` to a folder elsewhere"))
    });
    let mounts = survey.mounts_under_data();
    let (Some(top), Some(free)) = (mounts.first(), survey.free_bytes()) else {
        return vec![
            closed.unwrap_or_else(|| CheckResult::skip(format!("the file system of {folder} could not be read"))),
        ];
    };
    let volatile = mounts.iter().find(|mount| mount.is_memory()).map(|memory| {
        let message = format!("{folder} is in memory ({} at {}), so a reboot would wipe it", memory.kind, memory.point);
        CheckResult::fail(message, format!("mount a disk there, {ELSEWHERE}"))
    });
    let read_only = top.read_only.then(|| {
        CheckResult::fail(format!("{folder} is read-only"), format!("mount -o remount,rw {}, {ELSEWHERE}", top.point))
    });
    let room = format!("{folder} has {} free on {}, and {} are needed", bytes(free), top.kind, bytes(needed));
    let full =
        (free < needed).then(|| CheckResult::fail(&room, format!("free some space on {}, {ELSEWHERE}", top.point)));
    or_pass([closed, volatile, read_only, full].into_iter().flatten(), room)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::preflight::Status;

    fn status(mounts: &str) -> Status {
        let mounts = format!("1 0 8:1 / / rw - ext4 /dev/sda1 rw\n2 1 0:5 / /run rw - tmpfs tmpfs rw\n{mounts}");
        let survey = Survey::of(&[
            ("folder", "/var/lib"),
            ("space", "1000 4096"),
            ("/proc/self/mountinfo", &mounts),
            ("/sys/block/loop0/loop/backing_file", "/run/image"),
        ]);
        evaluate(&survey, "/var/lib/etcd", 1)[0].status
    }

    #[test]
    fn what_counts_is_where_the_writes_end_up() {
        assert_eq!(status("3 1 0:6 / /var/li rw - tmpfs tmpfs rw"), Status::Pass);
        assert_eq!(status("3 1 0:6 / /var rw - overlay overlay rw,upperdir=/srv/up"), Status::Pass);
        assert_eq!(status("3 1 0:6 / / rw - overlay overlay rw,upperdir=/var/lib/outside"), Status::Pass);
        assert_eq!(status("3 1 0:6 / /var rw - overlay overlay rw,upperdir=/run/up"), Status::Fail);
        assert_eq!(status("3 1 7:0 / /var rw - ext4 /dev/loop0 rw"), Status::Fail);
        assert_eq!(status("3 1 7:0 / /var rw - ext4 /dev/zram1 rw"), Status::Fail);
        assert_eq!(status("3 1 8:2 / /var rw - ext4 /dev/sda2 rw,errors=remount-ro"), Status::Pass);
        assert_eq!(status("3 1 8:2 / /var rw - ext4 /dev/sda2 ro"), Status::Fail);
    }
}
