//! `quorate calico apply`: the hand-off alone.

use std::path::PathBuf;

use clap::Subcommand;

use super::{Operation, Options, handoff};
use crate::{
    error::{Error, ErrorId, Result},
    inventory::CalicoMode,
    observe::{HostSelection, Observed, ProblemId, calico_problems},
    plan::{Intent, Step},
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
    cluster.calico.kubeconfig = kubeconfig.or(cluster.calico.kubeconfig);
    if cluster.calico.mode == CalicoMode::Off {
        report.set_unchanged();
        report.print(handoff::describe(&cluster, &Observed::default(), report));
        return Ok(());
    }
    let operation = Operation {
        options,
        report,
        command: "calico apply",
        intent: Intent::Calico,
        selection: HostSelection::handoff(),
        fix: false,
    };
    let Some(outcome) = operation.run(&cluster).await? else { return Ok(()) };
    let (line, next) = handoff::conclude(&outcome, options, report).await?;
    let unchanged = if outcome.steps.iter().any(Step::changes_anything) { "" } else { "Nothing to change.\n" };
    report.print(format!("{unchanged}{line}{}", if next.is_empty() { next } else { format!("\n\nNext:\n{next}") }));

    let mut problems = calico_problems(&cluster, &outcome.observer.last());
    problems.retain(|problem| {
        [ProblemId::CalicoUnknown, ProblemId::CalicoMissing, ProblemId::CalicoOutdated].contains(&problem.id)
    });
    let mut error = Error::failed(ErrorId::CalicoIncomplete, "the hand-off has not reached every host");
    error.details.extend(problems.into_iter().filter_map(|problem| Some((problem.host?.to_string(), problem.message))));
    if error.details.is_empty() { Ok(()) } else { Err(error.help("mend that, and run this again")) }
}
