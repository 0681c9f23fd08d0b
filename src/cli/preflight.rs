//! `quorate preflight`: every problem on every host, in one run.

use std::collections::BTreeSet;

use clap::Args;

use super::Options;
use crate::{
    error::{Error, ErrorId, Result},
    host::HostName,
    inventory::{Cluster, Role, advice},
    kubernetes,
    observe::HostSelection,
    operations::{LockHolder, version},
    preflight::{self, Finding, PlannedFixes, Run, Status},
    report::{Report, count},
};

#[derive(Args)]
#[command(
    after_help = "Examples:\n  quorate preflight\n  quorate preflight --fix --dry-run\n  quorate preflight --local"
)]
pub struct Arguments {
    /// Fix swap, firewalld and ufw, the time service, and Calico's modules, sysctls and NetworkManager rule
    #[arg(long)]
    fix: bool,
    /// Check for the installation of Kubernetes too, as `kubernetes.install: true` does
    #[arg(long)]
    kubernetes: bool,
    /// Check and fix only these hosts
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    limit: Vec<HostName>,
    /// Check this machine, without SSH or an inventory
    #[arg(long, conflicts_with_all = ["fix", "limit", "kubernetes"])]
    local: bool,
    /// The roles to check this machine for [default: etcd]
    #[arg(long, value_name = "ROLE", value_delimiter = ',', requires = "local")]
    role: Vec<Role>,
}

pub async fn run(arguments: Arguments, options: &Options, report: &Report) -> Result<()> {
    let findings = if arguments.local {
        on_this_machine(&arguments, options).await?
    } else {
        on_hosts(&arguments, options, report).await?
    };
    report.set("checks", &findings);
    report.print_styled(&preflight::describe(&findings, options.verbose > 0));
    let with = |status| findings.iter().filter(|finding| finding.status == status).count();
    let [passed, skipped, warned, failed] = [Status::Pass, Status::Skip, Status::Warn, Status::Fail].map(with);
    let all = count(findings.len(), "check");
    report.print(format!("\n{all}: {passed} passed, {skipped} skipped, {warned} warned, {failed} failed"));
    // The text report above already lists every failure, so only the JSON error repeats them.
    let brief = |error| if options.json { error } else { Error { details: vec![], ..error } };
    preflight::require_no_failures(&findings).map_err(brief)
}

async fn on_hosts(arguments: &Arguments, options: &Options, report: &Report) -> Result<Vec<Finding>> {
    let cluster = options.cluster_with(arguments.kubernetes, report)?;
    preflight::require_known_ignores(&cluster)?;
    let names: Vec<&str> = cluster.hosts.iter().map(|host| host.name.as_str()).collect();
    if let Some(unknown) = arguments.limit.iter().find(|host| cluster.host(host).is_none()) {
        let error = Error::usage(ErrorId::Usage, format!("--limit: there is no host {unknown}"));
        return Err(error.help(advice(unknown.as_str(), &names)));
    }
    let is_selected = |name: &HostName| arguments.limit.is_empty() || arguments.limit.contains(name);
    let selected: BTreeSet<HostName> = cluster.hosts.iter().map(|host| host.name.clone()).filter(is_selected).collect();
    let control_plane = cluster.hosts_with(Role::ControlPlane).map(|host| &host.name);
    let selection = HostSelection::with_handoff().and(selected.iter().chain(control_plane).cloned().collect());

    if arguments.fix {
        report.set_unchanged();
    }
    let holder = (arguments.fix && !options.dry_run).then(|| LockHolder::new("preflight --fix")).transpose()?;
    let observer = options.context(&cluster, report).connect(&selection, holder.as_ref()).await?;
    let version = version::to_install(&cluster, &observer.last()).await?;
    let nodes = observer.cluster.node_hosts().map(|host| host.name.clone()).collect();
    let kubernetes = kubernetes::Observation::read(&observer, &nodes).await?.source_for_preflight(&observer);
    let run = Run {
        observer: &observer,
        report,
        selected,
        version,
        kubernetes,
        dry_run: options.dry_run,
        is_for_plan: false,
        hosts_are_fit: None,
    };
    if !arguments.fix {
        return run.check().await;
    }
    let mut fixed = PlannedFixes::default();
    let findings = run.fix(&mut fixed).await;
    if holder.is_some() && fixed.steps().count() > 0 {
        observer.fleet.log_to(observer.keyring.folder.new_log("preflight")?);
    }
    findings
}

async fn on_this_machine(arguments: &Arguments, options: &Options) -> Result<Vec<Finding>> {
    let name = sysinfo::System::host_name().ok().and_then(|name| name.parse().ok());
    let name: HostName =
        name.map_or_else(|| "localhost".parse(), Ok).map_err(|why| Error::failed(ErrorId::Bug, why))?;
    let roles = if arguments.role.is_empty() { [Role::Etcd].into() } else { arguments.role.iter().copied().collect() };
    let mut cluster = Cluster::of_one_host(name, roles);
    cluster.preflight.ignore.clone_from(&options.ignore);
    preflight::require_known_ignores(&cluster)?;
    preflight::local::check(&cluster).await
}
