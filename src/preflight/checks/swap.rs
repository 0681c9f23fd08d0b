//! The `swap` check: swap is off, and stays off at the next boot.

use std::collections::BTreeSet;

use crate::{
    preflight::{
        CheckResult, Evidence, Status, SurveyedHost,
        fix::{Fix, Swap},
        survey::{Figures, Survey, SwapState},
    },
    report::{bytes, list},
};

const HELP: &str = "swapoff -a && systemctl mask swap.target, and take it out of /etc/fstab, or add --fix";

pub fn check(_: &Evidence, host: &SurveyedHost) -> Vec<CheckResult> {
    let result = evaluate(&host.survey, &host.figures);
    // Swap that comes back at boot would keep the kubelet from starting.
    let is_fatal = host.runs_kubernetes && result.status == Status::Warn;
    vec![if is_fatal { CheckResult { status: Status::Fail, ..result } } else { result }]
}

fn evaluate(survey: &Survey, figures: &Figures) -> CheckResult {
    let Some(swap) = figures.swap else { return CheckResult::skip("/proc cannot be read") };
    let is_on = matches!(swap, SwapState::On { .. });
    let (fstab, swap_units) = (survey.text("/etc/fstab"), swap_units(survey));
    let is_in_fstab = fstab.lines().any(|line| swap_device(line).is_some());
    let commented = |line: &str| format!("{}{line}\n", if swap_device(line).is_some() { "# " } else { "" });
    // A file that is not UTF-8 is left alone, because writing it back would corrupt those bytes.
    let can_rewrite = is_in_fstab && !fstab.contains(char::REPLACEMENT_CHARACTER);
    let fstab_off = can_rewrite.then(|| fstab.trim_end_matches('\n').lines().map(commented).collect());
    let fix = Fix::Swap(Swap { is_on, fstab: fstab_off, units: swap_units.clone() });

    if let SwapState::On { size, used } = swap {
        let message = format!("swap is on ({}), and must be off", bytes(size));
        if figures.available_memory.is_some_and(|available| used > available) {
            return CheckResult::fail(
                message,
                format!("swap holds more than fits into memory: free some memory, then {HELP}"),
            );
        }
        return CheckResult::fail(message, HELP).fixed_by(fix);
    }
    let is_masked = |unit: &str| survey.lists("masked", unit);
    let from_fstab = fstab.lines().filter_map(swap_device).any(|swap_device| !is_masked(&unit_of(swap_device)));
    let causes = from_fstab.then_some("/etc/fstab").into_iter().chain(swap_units.iter().map(String::as_str));
    let causes: Vec<&str> = causes.filter(|cause| cause.ends_with(".service") || !is_masked("swap.target")).collect();
    if causes.is_empty() {
        return CheckResult::pass("swap is off");
    }
    CheckResult::warn(format!("swap is off, but comes back at boot through {}", list(causes)), HELP).fixed_by(fix)
}

/// Returns the device of a line of fstab, if that line turns swap on at boot.
fn swap_device(line: &str) -> Option<&str> {
    let mut fields = line.split_whitespace();
    let (swap_device, kind) = (fields.next()?, fields.nth(1)?);
    let is_manual = fields.next().is_some_and(|options| options.split(',').any(|option| option == "noauto"));
    (!swap_device.starts_with('#') && kind == "swap" && !is_manual).then_some(swap_device)
}

/// Returns the name of the swap unit that systemd generates for a device in fstab.
fn unit_of(swap_device: &str) -> String {
    let path = match swap_device.split_once('=') {
        Some((tag, value)) => format!("dev/disk/by-{}/{}", tag.to_lowercase(), value.trim_matches('"')),
        None => swap_device.trim_start_matches('/').into(),
    };
    path.replace('-', "\\x2d").replace('/', "-") + ".swap"
}

/// Returns the units that turn swap on at boot without fstab: swap units, partitions that systemd discovered, zram, and
/// swap-file services.
fn swap_units(survey: &Survey) -> BTreeSet<String> {
    let names = survey.lines("paths").filter(|path| path.contains(".wants/") || path.contains(".requires/"));
    let is_from_fstab =
        |name: &str| survey.text(&format!("/run/systemd/generator/{name}")).contains("systemd-fstab-generator");
    let names = names.filter_map(|path| path.rsplit('/').next());
    names.filter(|name| !is_from_fstab(name) && !survey.lists("masked", name)).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const FSTAB: &str =
        "/dev/a / ext4 rw 0 1\n#/old none swap sw\nUUID=a-b none swap sw 0 0\n/spare none swap noauto\n\n";

    fn evaluated(sections: &[(&str, &str)]) -> CheckResult {
        let survey = Survey::of(&[&[("/proc/meminfo", "MemAvailable: 1000 kB")], sections].concat());
        evaluate(&survey, &Figures::from_proc(&survey))
    }

    #[test]
    fn only_lines_of_fstab_that_act_at_boot_are_commented_out() {
        let Some(Fix::Swap(fix)) = evaluated(&[("/etc/fstab", FSTAB)]).fix else { unreachable!() };
        assert_eq!(fix.fstab.unwrap(), FSTAB.replace("UUID", "# UUID").replace("\n\n", "\n"));
        assert!(!fix.is_on);
    }

    #[test]
    fn masked_swap_does_not_come_back() {
        for unit in ["swap.target", "dev-disk-by\\x2duuid-a\\x2db.swap"] {
            assert_eq!(evaluated(&[("/etc/fstab", FSTAB), ("masked", unit)]).status, Status::Pass, "{unit}");
        }
    }

    #[test]
    fn generated_units_count_unless_they_are_stale_ones_of_fstab() {
        let paths = ("paths", "/run/systemd/generator/swap.target.wants/dev-zram0.swap");
        let by = |generator| evaluated(&[paths, ("/run/systemd/generator/dev-zram0.swap", generator)]).status;
        assert_eq!([by("# by zram-generator"), by("# by systemd-fstab-generator")], [Status::Warn, Status::Pass]);
    }

    #[test]
    fn swap_that_would_not_fit_into_memory_is_left_to_the_operator() {
        let with =
            |used| evaluated(&[("/proc/swaps", &format!("Filename Type Size Used Priority\n/s file 9000 {used} -2"))]);
        assert!(with(999).fix.is_some() && with(1001).fix.is_none() && with(1001).status == Status::Fail);
    }
}
