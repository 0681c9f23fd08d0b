//! The `network-manager` check: neither NetworkManager nor systemd-networkd would take over Calico's devices.

use std::collections::BTreeMap;

use super::CalicoFix;
use crate::preflight::{CheckResult, Evidence, SurveyedHost, fix::Fix, or_pass, survey::Survey};

/// An example of the names that Calico gives to the devices of workloads.
const DEVICE: &str = "cali0123456789a";

pub fn check(_: &Evidence, host: &SurveyedHost) -> Vec<CheckResult> {
    let survey = &host.survey;
    or_pass(network_manager(survey).into_iter().chain(networkd(survey)), "nothing else manages Calico's devices")
}

fn network_manager(survey: &Survey) -> Option<CheckResult> {
    let mut lines =
        survey.sections().filter(|(path, _)| path.contains("/NetworkManager/")).flat_map(|(_, text)| text.lines());
    let is_configured = lines.any(|line| !line.trim_start().starts_with('#') && line.contains("interface-name:cali*"));
    let help = "list interface-name:cali* and Calico's tunnels as unmanaged-devices in /etc/NetworkManager/conf.d, or add --fix";
    (survey.runs("NetworkManager") && !is_configured).then(|| {
        CheckResult::warn("NetworkManager would take over Calico's devices", help)
            .fixed_by(Fix::Calico(CalicoFix::ConfigureNetworkManager))
    })
}

/// networkd applies the first file, in order of name, that matches a device. A file in /etc hides the files of the same
/// name in other folders.
fn networkd(survey: &Survey) -> Option<CheckResult> {
    let mut files = BTreeMap::new();
    for (path, text) in survey.sections().filter(|(path, _)| path.ends_with(".network")) {
        files.entry(path.rsplit('/').next()).or_insert((path, text));
    }
    let (path, text) = files.into_values().find(|(_, text)| {
        let conditions = settings(text, "[Match]");
        !conditions.is_empty() && conditions.iter().all(|(key, values)| matches(key, values))
    })?;
    let is_left_alone = settings(text, "[Link]").get("Unmanaged").is_some_and(|it| matches!(it[..], ["yes" | "true"]));
    let help =
        "narrow the [Match] section of that file, or add a file that sorts before it with Name=cali* and Unmanaged=yes";
    (!is_left_alone)
        .then(|| CheckResult::warn(format!("systemd-networkd would take over Calico's devices by {path}"), help))
}

/// Returns the values of each key in one section of a `.network` file.
fn settings<'a>(text: &'a str, section: &str) -> BTreeMap<&'a str, Vec<&'a str>> {
    let lines = text.lines().map(str::trim).skip_while(|line| *line != section).skip(1);
    let lines = lines.take_while(|line| !line.starts_with('[')).filter(|line| !line.starts_with(['#', ';']));
    let mut settings = BTreeMap::<_, Vec<_>>::new();
    for (key, values) in lines.filter_map(|line| line.split_once('=')) {
        settings.entry(key.trim()).or_default().extend(values.split_whitespace());
    }
    settings
}

/// Returns whether a condition of a `[Match]` section holds for a Calico device.
fn matches(key: &str, patterns: &[&str]) -> bool {
    let value = match key {
        "Name" => DEVICE,
        "Type" => "ether",
        "Driver" | "Kind" => "veth",
        _ => return false,
    };
    let fits = |pattern: &&str| {
        let pattern = pattern.trim_start_matches('!');
        pattern == value || pattern.strip_suffix('*').is_some_and(|start| value.starts_with(start))
    };
    patterns.iter().any(fits) != patterns.first().is_some_and(|first| first.starts_with('!'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_catch_all_that_nothing_precedes_takes_the_devices() {
        let takes = |first, conditions: &str| {
            let last = format!("[Match]\n{conditions}\n[Network]\nDHCP=yes");
            networkd(&Survey::of(&[("/run/n/10-a.network", first), ("/etc/n/99-z.network", &last)])).is_some()
        };
        assert!(["Name=*", "Type=ether", "Name=!lo docker*"].iter().all(|conditions| takes("", conditions)));
        assert!(!["Name=en* eth0", "Type=ether\nKind=!*", "MACAddress=2:0:0:0:0:1"].iter().any(|it| takes("", it)));
        assert!(!takes("[Match]\nName=cali*\n[Link]\nUnmanaged=yes", "Name=*"));
    }
}
