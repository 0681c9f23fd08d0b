//! The `kernel` check: the kernel has the modules and sysctls that Calico needs. A module fails the check only if there
//! is proof that it is neither built in nor loadable.

use super::{CalicoFix, sysctl_path};
use crate::{
    preflight::{CheckResult, Evidence, SurveyedHost, fix::Fix, survey::Survey},
    report::list,
};

/// The oldest version of Linux that Calico supports.
const OLDEST_KERNEL: (u32, u32) = (5, 10);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Feature {
    Present,
    Loadable,
    Missing,
    Unknown,
}

pub fn check(_: &Evidence, host: &SurveyedHost) -> Vec<CheckResult> {
    let (survey, needs) = (&host.survey, &host.needs);
    let release = survey.text("/proc/sys/kernel/osrelease").trim();
    let modules_that_are = |state| -> Vec<String> {
        let modules = needs.modules.iter().filter(|(module, option)| feature(survey, module, option) == state);
        modules.map(|(module, _)| module.clone()).collect()
    };
    let [loadable, missing, unknown] = [Feature::Loadable, Feature::Missing, Feature::Unknown].map(modules_that_are);
    let modules = if !missing.is_empty() {
        let message = format!("Linux {release} has {} neither built in nor loadable", list(missing));
        CheckResult::fail(
            message,
            "install the kernel's extra modules and reboot, and check that /etc/modprobe.d does not block them",
        )
    } else if !unknown.is_empty() {
        CheckResult::skip(format!("Linux {release} has no list of modules, so {} could not be checked", list(unknown)))
    } else {
        CheckResult::pass(format!("Linux {release} has {}", list(needs.modules.keys())))
    };
    let mut results =
        vec![modules.fixed_by((!loadable.is_empty()).then_some(Fix::Calico(CalicoFix::LoadModules(loadable))))];

    let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map_while(|number| number.parse::<u32>().ok());
    if numbers.next().zip(numbers.next()).is_some_and(|version| version < OLDEST_KERNEL) {
        let message =
            format!("Linux is {release}, and Calico supports {}.{} and later", OLDEST_KERNEL.0, OLDEST_KERNEL.1);
        results.push(CheckResult::warn(message, "install a newer kernel"));
    }
    for (key, wanted) in &needs.sysctls {
        if let Some(value) = survey.lines(&sysctl_path(key)).next().filter(|value| value != wanted) {
            let help = format!("sysctl -w {key}={wanted}, and keep it in /etc/sysctl.d, or add --fix");
            let fix = Fix::Calico(CalicoFix::SetSysctl { key: key.clone(), value: wanted.clone() });
            results.push(CheckResult::warn(format!("{key} is {value}, and should be {wanted}"), help).fixed_by(fix));
        }
    }
    results
}

fn feature(survey: &Survey, module: &str, option: &str) -> Feature {
    let output: Vec<&str> = survey.lines(&format!("module {module}")).collect();
    let is_blocked =
        |line: &&str| line.starts_with("install ") && (line.ends_with("/false") || line.ends_with("/true"));
    let is_locked = survey.lists("/proc/sys/kernel/modules_disabled", "1");
    match output.as_slice() {
        // modprobe prints no steps for a module that is built in.
        ["loaded" | "found"] => Feature::Present,
        [steps @ .., "found"] if !is_locked && !steps.iter().any(is_blocked) => Feature::Loadable,
        [.., "found" | "absent"] => Feature::Missing,
        _ => match survey.lines("kernel-config").find_map(|line| line.strip_prefix(&format!("CONFIG_{option}="))) {
            Some("y") => Feature::Present,
            None if survey.text("kernel-config").contains("CONFIG_NET=") => Feature::Missing,
            // A container has no modules of its own, but the machine that it runs on may load them.
            _ => Feature::Unknown,
        },
    }
}

#[cfg(test)]
mod tests {
    use super::{Feature::*, *};

    #[test]
    fn a_feature_is_missing_only_on_proof() {
        let of = |output, config| feature(&Survey::of(&[("module m", output), ("kernel-config", config)]), "m", "M");
        assert_eq!([of("loaded", ""), of("found", ""), of("", "CONFIG_M=y")], [Present; 3]);
        assert_eq!(of("insmod /lib/modules/m.ko \nfound", ""), Loadable);
        assert_eq!([of("absent", ""), of("install /bin/false \nfound", ""), of("", "CONFIG_NET=y")], [Missing; 3]);
        assert_eq!([of("", ""), of("", "CONFIG_NET=y\nCONFIG_M=m")], [Unknown; 2]);
    }
}
