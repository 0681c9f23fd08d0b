//! `quorate up`: from bare hosts to a healthy cluster, and from there to what the inventory says.

use clap::Args;

use super::{Operation, Options, Outcome, handoff, summary};
use crate::{
    error::Result,
    etcd::{Url, layout},
    observe::HostSelection,
    plan::Intent,
    report::Report,
};

#[derive(Args)]
#[command(after_help = "Examples:\n  quorate up\n  quorate up -i prod.yaml -u ops -K --dry-run")]
pub struct Arguments {
    /// Mend what preflight can: swap, firewalld and ufw, the time service, kernel modules and sysctls
    #[arg(long)]
    fix: bool,
}

pub async fn run(arguments: Arguments, options: &Options, report: &Report) -> Result<()> {
    let cluster = options.cluster(report)?;
    let operation = Operation {
        options,
        report,
        command: "up",
        intent: Intent::Up,
        selection: HostSelection::everyone(),
        fix: arguments.fix,
    };
    let Some(outcome) = operation.run(&cluster).await? else { return Ok(()) };
    let (calico, calico_next) = handoff::conclude(&outcome, options, report).await?;
    let Outcome { observer, changed, is_new, .. } = outcome;
    let observed = observer.last();
    report.set("cluster_id", observed.cluster_id);
    report.set("endpoints", observed.endpoints());

    let verdict = if changed { "is up" } else { "is up, with nothing to change" };
    let mut lines = vec![format!("{} {verdict}: {}", cluster.name, summary(&observed))];
    lines.push(format!("Endpoints: {}\n{calico}\n\nNext:", Url::join(&observed.endpoints())));
    lines.extend(Some(calico_next).filter(|next| !next.is_empty()));
    lines.push(format!("  # the members and their health\n  {} status", options.program()));
    if let Some(host) = observed.voters().find_map(|voter| observer.fleet.host(&voter.host).ok()) {
        let script = format!(". {} && {}/etcdctl member list -w table", layout::ENV, layout::BIN);
        lines.push(format!("  # etcdctl on a member\n  {}", host.session.command_line(&["sh", "-c", &script])));
    }
    lines.push(format!(
        "  # etcdctl here, if this machine reaches the endpoints\n  eval \"$({} env)\"",
        options.program()
    ));
    if is_new {
        let folder = observer.keyring.folder.root().display();
        lines.push(format!(
            "\nBack up {folder} now.\nIt holds the cluster's CA keys, and `git clean -x` would delete it."
        ));
    }
    report.print(lines.join("\n"));
    Ok(())
}
