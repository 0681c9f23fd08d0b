//! `quorate calico apply`: the hand-off alone.

use std::path::PathBuf;

use clap::Subcommand;

use super::{
    Options,
    handoff::{next_commands, summarise},
};
use crate::{
    error::{Error, ErrorId, Result},
    handoff::{self, Handoff},
    inventory::CalicoMode,
    observe::Observed,
    operations::{self, Intent},
    report::Report,
};

#[derive(Subcommand)]
pub enum Command {
    /// Hand the cluster off to Calico, as the end of `up` does
    #[command(after_help = "Examples:\n  quorate calico apply\n  quorate calico apply --kubeconfig admin.conf")]
    Apply {
        /// Apply Calico to this Kubernetes cluster, instead of only preparing its files [default: calico.kubeconfig]
        #[arg(long, value_name = "FILE")]
        kubeconfig: Option<PathBuf>,
    },
}

pub async fn run(Command::Apply { kubeconfig }: Command, options: &Options, report: &Report) -> Result<()> {
    let mut cluster = options.cluster(report)?;
    if kubeconfig.is_some() && cluster.calico.mode == CalicoMode::Host {
        return Err(
            Error::usage(ErrorId::Kubeconfig, "mode host runs without Kubernetes").help("leave --kubeconfig out")
        );
    }
    if let Some(path) = kubeconfig.as_ref().filter(|path| !path.is_file()) {
        return Err(Error::usage(ErrorId::Kubeconfig, format!("there is no file {}", path.display()))
            .help("copy /etc/kubernetes/admin.conf from a control plane, once `kubeadm init` has run"));
    }
    cluster.calico.is_asked_for = true;
    cluster.calico.kubeconfig = kubeconfig.or(cluster.calico.kubeconfig);
    if cluster.calico.mode == CalicoMode::Off {
        report.set_unchanged();
        report.print(summarise(&cluster, &Observed::default(), &Handoff::default(), report));
        return Ok(());
    }
    let Some(outcome) = operations::run(&options.context(&cluster, report), Intent::ApplyCalico).await? else {
        return Ok(());
    };
    let handoff = outcome.handoff().await?;
    let (observed, next) = (outcome.observer.last(), next_commands(&outcome.observer, &handoff, options, report));
    let mut lines = Vec::from_iter((!outcome.changed).then(|| "Nothing to change.".to_owned()));
    lines.push(summarise(&cluster, &observed, &handoff, report));
    if !next.is_empty() {
        lines.push(format!("\nNext:\n{}", next.join("\n")));
    }
    report.print_verbatim(lines.join("\n"));
    handoff::require_complete(&cluster, &observed, &handoff)
}
