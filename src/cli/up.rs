//! `quorate up`: from bare hosts to a healthy cluster, and from there to what the inventory says.

use clap::Args;

use super::{Options, handoff, summary};
use crate::{
    error::Result,
    etcd::{Url, layout},
    kubernetes,
    operations::{self, Context, Intent, Outcome},
    report::Report,
};

#[derive(Args)]
#[command(
    after_help = "Examples:\n  quorate up\n  quorate up --kubernetes\n  quorate up -i prod.yaml -u ops -K --dry-run"
)]
pub struct Arguments {
    /// Fix what preflight can: swap, firewalld and ufw, the time service, kernel modules and sysctls
    #[arg(long)]
    fix: bool,
    /// Install Kubernetes too, as `kubernetes.install: true` does
    #[arg(long)]
    kubernetes: bool,
}

pub async fn run(arguments: Arguments, options: &Options, report: &Report) -> Result<()> {
    let cluster = options.cluster_with(arguments.kubernetes, report)?;
    let context = Context { fix: arguments.fix, ..options.context(&cluster, report) };
    let Some(outcome) = operations::run(&context, Intent::Up).await? else { return Ok(()) };
    let handoff = outcome.handoff().await?;
    let Outcome { observer, changed, is_new, .. } = outcome;
    let observed = observer.last();
    let next_commands = handoff::next_commands(&observer, &handoff, options, report);
    let calico = handoff::summarise(&observer.cluster, &observed, &handoff, report);
    report.set("cluster_id", observed.cluster_id);
    report.set("endpoints", observed.endpoints());

    let verdict = if changed { "is up" } else { "is up, with nothing to change" };
    let mut lines = vec![format!("{} {verdict}: {}", cluster.name, summary(&observed))];
    lines.push(format!("Endpoints: {}\n{calico}", Url::join(&observed.endpoints())));
    report.print(lines.join("\n"));
    let mut lines = [vec!["\nNext:".to_owned()], next_commands].concat();
    if cluster.kubernetes.install {
        let fetch = format!("(umask 077; {} kubeconfig > admin.conf)", options.program());
        lines.push(format!("  # kubectl here, if this machine reaches port 6443\n  {fetch} && kubectl --kubeconfig admin.conf get nodes"));
    }
    if let Some(host) = handoff.kubernetes.ready_api_servers.first().and_then(|host| observer.fleet.host(host).ok()) {
        let kubectl = [
            &observed.bin_dir(&host.name).join("kubectl"),
            "--kubeconfig",
            kubernetes::layout::ADMIN_KUBECONFIG,
            "get",
            "nodes",
        ];
        lines.push(format!("  # kubectl on a control plane\n  {}", host.session.command_line(&kubectl)));
    }
    lines.push(format!("  # the members and their health\n  {} status", options.program()));
    if let Some(host) = observed.voters().find_map(|voter| observer.fleet.host(&voter.host).ok()) {
        let script = format!(". {} && {}/etcdctl member list -w table", layout::ENV, observed.bin_dir(&host.name));
        lines.push(format!("  # etcdctl on a member\n  {}", host.session.command_line(&["sh", "-c", &script])));
    }
    lines.push(format!(
        "  # etcdctl here, if this machine reaches the endpoints\n  eval \"$({} env)\"",
        options.program()
    ));
    report.print_verbatim(lines.join("\n"));
    if is_new {
        let folder = observer.keyring.folder.root().display();
        report.print(format!(
            "\nBack up {folder} now.\nIt holds the cluster's CA keys, and `git clean -x` would delete it."
        ));
    }
    Ok(())
}
