//! Finds where a cluster is not as quorate has left it, or not as the inventory says. This module does no I/O.

use super::{Intent, PlanInputs, plan};
use crate::{
    diagnose::{Claim, Problem, ProblemId},
    difference::SettingChange,
    error::{Error, ErrorId},
    etcd::{Config, Version, layout},
    handoff::Handoff,
    host::{BinDir, HostName},
    inventory::Cluster,
    members::wanted,
    observe::{Drift, Installation, Member, Observed},
    plan::{Draft, Refusal},
    report::list,
};

/// With one of these errors, `up` refuses a setting of the inventory.
const OF_SETTINGS: [ErrorId; 5] =
    [ErrorId::Config, ErrorId::QuotaTooSmall, ErrorId::Moved, ErrorId::KubernetesChanged, ErrorId::OtherNetwork];

/// Returns only warnings. Members that do not serve are left out, because the cause of that is reported instead.
pub fn problems(cluster: &Cluster, observed: &Observed, handoff: &Handoff) -> Vec<Problem> {
    let Some(version) = observed.version().filter(|_| observed.unadopted().next().is_none()) else { return Vec::new() };
    let (changes, refusal) = match settings_to_apply(cluster, observed, handoff, version) {
        Ok(changes) => (changes, None),
        // The fault of a member, such as an address that is gone, can look like a changed setting to the planner.
        Err(_) if !observed.voters().all(Member::serves) => (Vec::new(), None),
        Err(refusal) => (Vec::new(), Some(Error::from(refusal)).filter(|error| OF_SETTINGS.contains(&error.id))),
    };
    let (draft, mut problems, mut edited) = (Draft::new(cluster, observed, version), Vec::new(), Vec::new());
    for member in observed.voters().filter(|voter| voter.serves()) {
        let Some(etcd) = observed.machine_of(member).map(|machine| &machine.etcd) else { continue };
        problems.extend(edit(&draft, &member.host, etcd, &changes).inspect(|_| edited.push(&member.host)));
        problems.extend(drop_ins(&member.host, etcd));
        problems.extend(program(cluster, member, etcd, &observed.bin_dir(&member.host)));
    }
    let is_explained =
        |change: &SettingChange| !change.hosts.is_empty() && change.hosts.iter().all(|host| edited.contains(&host));
    problems.extend(not_applied(changes.iter().filter(|change| !is_explained(change)), "`quorate up`"));
    problems.extend(not_applied(versions_to_apply(cluster, version, handoff).iter(), "`quorate upgrade`"));
    problems.extend(refusal.map(|Error { message, help, .. }| {
        let claim = "the inventory has a setting that `quorate up` would refuse";
        Claim::warning(ProblemId::NotApplied, None, claim, help.unwrap_or("correct the inventory".into()))
            .with_evidence(message)
    }));
    problems
}

fn settings_to_apply(
    cluster: &Cluster,
    observed: &Observed,
    handoff: &Handoff,
    version: Version,
) -> Result<Vec<SettingChange>, Refusal> {
    let inputs = PlanInputs { version, fresh_token: String::new() };
    let mut changes = plan(cluster, observed, handoff, &Intent::Up, &inputs)?.difference.settings;
    // A timer that does not run has a problem of its own.
    changes.retain(|change| {
        !change.name.starts_with("etcd.backup.") || change.old.is_some() || has_timer(observed, change)
    });
    Ok(changes)
}

fn has_timer(observed: &Observed, change: &SettingChange) -> bool {
    change.hosts.iter().filter_map(|host| observed.installation(host)).any(|etcd| etcd.backups.timer.is_some())
}

fn versions_to_apply(cluster: &Cluster, etcd: Version, handoff: &Handoff) -> Vec<SettingChange> {
    let kubernetes = handoff.kubernetes.record.as_ref().filter(|_| handoff.kubernetes.has_begun());
    let calico = handoff.calico.version().filter(|_| cluster.kubernetes.install);
    let versions = [
        ("etcd", cluster.etcd.version.map(|wanted| (etcd.to_string(), wanted.to_string()))),
        (
            "kubernetes",
            kubernetes
                .zip(cluster.kubernetes.version.as_ref())
                .map(|(it, to)| (it.version.to_string(), to.to_string())),
        ),
        ("calico", calico.map(|running| (running.to_string(), cluster.calico.version.clone()))),
    ];
    let change = |(part, versions): (&str, Option<(String, String)>)| {
        let (old, new) = versions.filter(|(old, new)| old != new)?;
        Some(SettingChange {
            name: format!("{part}.version"),
            old: Some(old.into()),
            new: Some(new.into()),
            hosts: vec![],
        })
    };
    versions.into_iter().filter_map(change).collect()
}

fn not_applied<'a>(changes: impl Iterator<Item = &'a SettingChange>, command: &str) -> Option<Problem> {
    let (mut names, evidence): (Vec<&str>, Vec<String>) = changes.map(|it| (it.name.as_str(), it.to_string())).unzip();
    names.dedup();
    let message = format!("the cluster differs from the inventory in {}", list(names));
    let help = format!("if the inventory is up to date, run {command}");
    let problem = Claim::warning(ProblemId::NotApplied, None, message, help).with_evidence(evidence.first()?);
    Some(Problem { evidence, ..problem })
}

/// An edit that the inventory has taken over since is no drift.
fn edit(draft: &Draft, host: &HostName, etcd: &Installation, changes: &[SettingChange]) -> Option<Problem> {
    let path = match etcd.texts.get(layout::CONFIG)? {
        config if Config::is_edited(config) || !etcd.config.as_ref().is_some_and(|it| it.matches(config)) => {
            layout::CONFIG
        }
        _ if !etcd.intact => layout::UNIT_FILE,
        _ => return None,
    };
    wanted::update(draft, host).ok().filter(|update| update.settings_differ)?;
    let own = changes.iter().filter(|change| change.hosts.contains(host) && path == layout::CONFIG);
    let evidence = match list(own) {
        changes if changes.is_empty() => "the file is not as this quorate writes it".into(),
        changes => format!("`quorate up` would change {changes}"),
    };
    let help = match path {
        layout::CONFIG => "put what should stay into the inventory's etcd.config, then run `quorate up`",
        _ => "put what should stay into a drop-in, then run `quorate up`",
    };
    Some(Claim::warning(ProblemId::Edited, Some(host), format!("{path} has been edited"), help).with_evidence(evidence))
}

fn drop_ins(host: &HostName, etcd: &Installation) -> Option<Problem> {
    let paths = Some(&etcd.drift.drop_ins).filter(|paths| !paths.is_empty())?;
    let message = format!("{} is overridden by {}, which quorate keeps and does not check", layout::UNIT, list(paths));
    let help = format!(
        "remove what is not needed; to keep a drop-in without this warning, add the line \"{}\" to it",
        Drift::INTENDED
    );
    let evidence = format!("systemd reads {} after the unit", list(paths));
    Some(Claim::warning(ProblemId::DropIn, Some(host), message, help).with_evidence(evidence))
}

fn program(cluster: &Cluster, member: &Member, etcd: &Installation, bin_dir: &BinDir) -> Option<Problem> {
    let running = member.live()?.status.version;
    let evidence = match (&etcd.drift.other_program, etcd.version.filter(|installed| *installed != running)) {
        (_, Some(installed)) => format!("the file is etcd {installed}, and the running process is etcd {running}"),
        (Some(sum), None) => format!("its SHA-256 is {sum}, and {} has another", layout::ETCD_CHECKSUM),
        (None, None) => return None,
    };
    let first = if cluster.etcd.version.is_some() { "" } else { "set etcd.version in the inventory, then " };
    let help = format!("{first}run `quorate upgrade`, which installs etcd from etcd.source again");
    let message = format!("{} is not the program that quorate has installed", bin_dir.join("etcd"));
    Some(Claim::warning(ProblemId::Program, Some(&member.host), message, help).with_evidence(evidence))
}
