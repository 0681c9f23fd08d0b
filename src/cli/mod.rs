//! The command line. It turns arguments into an operation, and the outcome into text and an exit code.

mod adopt;
mod backup;
mod calico;
mod certs;
mod completions;
mod download;
mod env;
mod handoff;
mod history;
mod init;
mod inventory;
mod kubeconfig;
mod member;
mod node;
mod options;
mod preflight;
mod reboot;
mod reset;
mod restore;
mod rolling;
mod state;
mod status;
mod summary;
mod support_bundle;
mod tunnel;
mod up;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use options::Options;
use summary::summary;

use crate::{
    error::{Error, ErrorId, Result},
    host::HostName,
    operations::Intent,
    report::Report,
};

/// With `--detailed-exit-code`, a dry run that would change something exits with this code.
const WOULD_CHANGE: u8 = 5;

/// Takes bare-metal machines to a healthy TLS etcd cluster over SSH, and keeps it that way.
#[derive(Parser)]
#[command(name = "quorate", version, after_help = "Example:\n  quorate init && $EDITOR inventory.yaml && quorate up")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

#[derive(Subcommand)]
enum Command {
    /// Write a commented inventory to start from
    #[command(after_help = "Example:\n  quorate init -i prod.yaml")]
    Init,
    /// Show how the inventory was read, without using the network
    #[command(after_help = "Example:\n  quorate inventory -i kubespray/hosts.ini")]
    Inventory,
    /// Check every host, and report every problem at once
    Preflight(preflight::Arguments),
    /// Create the cluster, or bring it in line with the inventory
    Up(up::Arguments),
    /// Collect every program, manifest and image that the inventory needs, for a site without internet
    Download(download::Arguments),
    /// Take over a running etcd that another tool has installed, one member at a time and without an outage
    #[command(after_help = "Example:\n  quorate adopt -i kubespray/hosts.ini --dry-run")]
    Adopt,
    /// Show the members, the quorum, and the cause of each problem
    Status(status::Arguments),
    /// Show who has changed what and when
    #[command(after_help = "Example:\n  quorate history")]
    History,
    /// Add, remove or replace members, or move the leadership
    #[command(subcommand, after_help = "Example:\n  quorate member add node4")]
    Member(member::Command),
    /// Remove Kubernetes nodes; `up` adds them
    #[command(subcommand, after_help = "Example:\n  quorate node remove node4")]
    Node(node::Command),
    /// List and renew certificates, change the CA, and let other clients in
    #[command(subcommand, after_help = "Example:\n  quorate certs list")]
    Certs(certs::Command),
    /// Move etcd, Kubernetes, containerd and Calico to the inventory's versions: a snapshot, then one host at a time
    #[command(after_help = "Example:\n  quorate upgrade --dry-run")]
    Upgrade,
    /// Compact and defragment one member at a time, and clear a NOSPACE alarm
    #[command(after_help = "Example:\n  quorate defrag")]
    Defrag,
    /// Restart members one at a time, without losing quorum
    #[command(after_help = "Example:\n  quorate restart node2")]
    Restart {
        /// [default: all members]
        #[arg(value_name = "HOST")]
        hosts: Vec<HostName>,
    },
    /// Reboot hosts one at a time, without losing quorum, and drain each node first
    Reboot(reboot::Arguments),
    /// Save a verified snapshot of the cluster's data, or list and check snapshots
    Backup(backup::Arguments),
    /// Rebuild the whole cluster from a snapshot, or from the member that survived
    Restore(restore::Arguments),
    /// Uninstall everywhere, or from hosts that are no longer members; data is set aside
    Reset(reset::Arguments),
    /// Set up the pod network on the cluster
    #[command(subcommand, after_help = "Example:\n  quorate calico apply --kubeconfig admin.conf")]
    Calico(calico::Command),
    /// Print a kubeconfig for the Kubernetes that quorate has installed; --user names a user other than the administrator
    Kubeconfig(kubeconfig::Arguments),
    /// Print the variables that point etcdctl at the cluster
    #[command(after_help = "Example:\n  eval \"$(quorate env)\" && etcdctl member list")]
    Env,
    /// Run etcdctl or kubectl here, with the cluster reached through SSH
    Tunnel(tunnel::Arguments),
    /// Pass the state folder to a colleague as one encrypted file
    #[command(subcommand, after_help = "Example:\n  quorate state export prod.age --to team.pub")]
    State(state::Command),
    /// Collect the facts, configs, journals and metrics of all hosts in one archive, without secrets
    SupportBundle(support_bundle::Arguments),
    /// Print shell completions
    #[command(after_help = "Example:\n  source <(quorate completions bash)")]
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    #[command(hide = true, after_help = "Example:\n  quorate man /usr/local/share/man/man1")]
    Man { folder: std::path::PathBuf },
}

async fn dispatch(command: Command, options: &Options, report: &Report) -> Result<()> {
    report.exit_on_interrupt();
    if options.detailed_exit_code && !options.dry_run {
        return Err(Error::usage(ErrorId::Usage, "--detailed-exit-code is only for a dry run").help("add --dry-run"));
    }
    match command {
        Command::Init => init::run(options, report),
        Command::Inventory => inventory::run(&options.cluster(report)?, report),
        Command::Preflight(arguments) => preflight::run(arguments, options, report).await,
        Command::Up(arguments) => up::run(arguments, options, report).await,
        Command::Download(arguments) => download::run(arguments, options, report).await,
        Command::Adopt => adopt::run(options, report).await,
        Command::Status(arguments) => status::run(arguments, options, report).await,
        Command::History => history::run(options, report).await,
        Command::Member(command) => member::run(command, options, report).await,
        Command::Node(command) => node::run(command, options, report).await,
        Command::Certs(command) => certs::run(command, options, report).await,
        Command::Upgrade => rolling::run(Intent::Upgrade, options, report).await,
        Command::Defrag => rolling::run(Intent::Defrag, options, report).await,
        Command::Restart { hosts } => rolling::run(Intent::Restart(hosts), options, report).await,
        Command::Reboot(arguments) => reboot::run(arguments, options, report).await,
        Command::Backup(arguments) => backup::run(arguments, options, report).await,
        Command::Restore(arguments) => restore::run(arguments, options, report).await,
        Command::Reset(arguments) => reset::run(arguments, options, report).await,
        Command::Calico(command) => calico::run(command, options, report).await,
        Command::Kubeconfig(arguments) => kubeconfig::run(arguments, options, report),
        Command::Env => env::run(options, report),
        Command::Tunnel(arguments) => tunnel::run(arguments, options, report).await,
        Command::State(command) => state::run(command, options, report),
        Command::SupportBundle(arguments) => support_bundle::run(arguments, options, report).await,
        Command::Completions { shell } => completions::run(shell, Cli::command(), report),
        Command::Man { folder } => completions::manual(&folder, Cli::command()),
    }
}

pub fn main() -> ExitCode {
    let (report, outcome) = match Cli::try_parse() {
        Ok(Cli { command, mut options }) => {
            options.json |= matches!(&command, Command::Status(status) if status.format == status::Format::Json);
            let report = Report::new(options.json, options.verbose > 0);
            let outcome = block_on(dispatch(command, &options, &report));
            if options.detailed_exit_code && report.would_change() {
                report.set_exit_code(WOULD_CHANGE);
            }
            (report, outcome)
        }
        Err(error) if error.use_stderr() && std::env::args_os().any(|argument| argument == "--json") => {
            let text = error.to_string();
            let message = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
            (Report::new(true, false), Err(Error::usage(ErrorId::Usage, message).help("see `quorate --help`")))
        }
        Err(error) => error.exit(),
    };
    ExitCode::from(report.finish(outcome.as_ref().err()))
}

fn block_on(work: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = tokio::runtime::Runtime::new()
        .map_err(|error| Error::failed(ErrorId::Runtime, format!("cannot start: {error}")))?;
    let outcome = runtime.block_on(work);
    runtime.block_on(crate::ssh::end_all_shells());
    // A name lookup that hangs must not keep the process alive.
    runtime.shutdown_background();
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_help_has_examples_that_parse() {
        Cli::command().debug_assert();
        let mut commands = vec![Cli::command()];
        while let Some(command) = commands.pop() {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(help.contains("Example") && help.contains("quorate "), "{} has no example", command.get_name());
            for example in help.lines().filter(|line| line.starts_with("  quorate ") && !line.contains("&&")) {
                let command = example.split(" | ").next().unwrap();
                assert!(Cli::try_parse_from(shlex::split(command).unwrap()).is_ok(), "{example}");
            }
            commands.extend(command.get_subcommands().cloned());
        }
    }

    #[test]
    fn every_command_in_the_manual_parses() {
        let pages = std::fs::read_dir("docs").unwrap().map(|entry| entry.unwrap().path());
        let pages = pages.chain(["README.md", "vagrant/README.md"].map(Into::into));
        let text: String = pages.map(|page| std::fs::read_to_string(page).unwrap()).collect();
        let blocks = text.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
        let examples: Vec<&str> = blocks.flat_map(str::lines).filter(|line| line.starts_with("quorate ")).collect();
        assert!(!examples.is_empty());
        for example in examples {
            let words =
                shlex::split(example).unwrap().into_iter().take_while(|word| !matches!(word.as_str(), ">" | "|"));
            assert!(Cli::try_parse_from(words).is_ok(), "{example}");
        }
    }
}
