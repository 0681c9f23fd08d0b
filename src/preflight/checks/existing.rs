//! The `existing` check: the host has no etcd other than this cluster's, and no package whose purge would harm that.

use std::path::Path;

use crate::{
    etcd::layout,
    preflight::{CheckResult, Evidence, SurveyedHost, or_pass, survey::Survey},
};

pub(super) const ADOPT: &str = "take that etcd over with `quorate adopt`, whose --dry-run shows what it would do";

pub fn check(evidence: &Evidence, host: &SurveyedHost) -> Vec<CheckResult> {
    let (etcd, unit) = (&host.machine.etcd, layout::UNIT);
    let is_ours = evidence.observed.is_ours(host.machine);
    let other = if let Some(foreign) = &etcd.foreign {
        let fix = match evidence.observed.generation {
            None if etcd.runs_foreign_etcd() => ADOPT.into(),
            None => format!(
                "start it and run `quorate adopt`; if it is no longer needed: systemctl disable {unit}, and move those files away"
            ),
            Some(_) => format!("if it is no longer needed: systemctl disable --now {unit}, and move those files away"),
        };
        Some(CheckResult::fail(format!("it has an etcd that quorate did not install: {foreign}"), fix))
    } else if etcd.unit.masked {
        Some(CheckResult::fail(format!("{unit} is masked"), format!("systemctl unmask {unit}")))
    } else {
        etcd.marker.as_ref().filter(|_| etcd.generation().is_some() && !is_ours).map(|marker| CheckResult::fail(
            format!(
                "it holds the etcd of another cluster: {}, generation {}",
                marker.cluster, marker.generation.number
            ),
            "remove the host from that cluster, then run `quorate reset` for the host with that cluster's inventory",
        ))
    };
    let problems = other.into_iter().chain(harmful_purges(&host.survey, &evidence.cluster.etcd.data_dir));
    or_pass(problems, if is_ours { "its etcd is this cluster's" } else { "no etcd is installed" })
}

/// dpkg keeps a package's `postrm` script after a removal, and runs it when the package is purged.
fn harmful_purges(survey: &Survey, data_dir: &str) -> Vec<CheckResult> {
    let warning = |(path, script): (&str, &str)| {
        let package = path.strip_prefix("/var/lib/dpkg/info/")?.strip_suffix(".postrm")?;
        let lost = deleted_by(script, data_dir)?;
        Some(CheckResult::warn(
            format!("a purge of the Debian package {package} would delete {lost}"),
            format!("run `rm {path}`, the script that would do the deleting, before you purge the package"),
        ))
    };
    survey.sections().filter_map(warning).collect()
}

/// Names what a purge script deletes that a member needs. The packages call their own name `$NAME`.
fn deleted_by(script: &str, data_dir: &str) -> Option<String> {
    let script = script.replace("${NAME}", "etcd").replace("$NAME", "etcd");
    let code = script.lines().filter(|line| !line.trim_start().starts_with('#'));
    let commands: Vec<Vec<&str>> = code
        .flat_map(|line| line.split([';', '&', '|']))
        .map(|command| command.split_whitespace().map(|word| word.trim_matches(['"', '\''])).collect())
        .collect();
    let runs = |program: &str| {
        commands
            .iter()
            .filter(|words| words.iter().any(|word| word.rsplit('/').next() == Some(program)))
            .collect::<Vec<_>>()
    };
    let holds_data = |word: &&str| word.starts_with('/') && Path::new(data_dir).starts_with(word.trim_end_matches('*'));
    let data = runs("rm").iter().any(|words| words.iter().any(holds_data));
    let user = !runs("userdel").is_empty() || !runs("deluser").is_empty();
    match (data, user) {
        (true, true) => Some(format!("{data_dir} and the user etcd")),
        (true, false) => Some(data_dir.into()),
        (false, true) => Some("the user etcd".into()),
        (false, false) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_purge_deletes_is_named() {
        let script = "purge)\n  rm -rf \"/var/lib/$NAME/\" || true\n  # userdel etcd\n";
        assert_eq!(deleted_by(script, "/var/lib/etcd/main").as_deref(), Some("/var/lib/etcd/main"));
        assert_eq!(deleted_by(script, "/var/lib/etcd2"), None);
        assert_eq!(deleted_by("/usr/sbin/deluser --quiet etcd", "/srv/etcd").as_deref(), Some("the user etcd"));
    }
}
