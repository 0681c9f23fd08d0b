//! `quorate member`: adds, removes and replaces members, and moves the leadership.

use clap::Subcommand;

use super::{Options, summary};
use crate::{
    error::Result,
    etcd::Url,
    host::HostName,
    operations::{self, Intent},
    report::Report,
};

#[derive(Subcommand)]
pub enum Command {
    /// Add hosts of the inventory: each as a learner first, and as a voter once it has caught up
    #[command(after_help = "Example:\n  quorate member add node4 node5")]
    Add {
        #[arg(required = true, value_name = "HOST")]
        hosts: Vec<HostName>,
    },
    /// Remove members, dead or alive, and set their data aside
    #[command(after_help = "Example:\n  quorate member remove node5 --dry-run")]
    Remove {
        /// A host, or a member's name or id
        #[arg(required = true, value_name = "HOST")]
        hosts: Vec<HostName>,
    },
    /// Replace a wiped, corrupt or dead member
    #[command(after_help = "Examples:\n  quorate member replace node2\n  quorate member replace node2 --with node4")]
    Replace {
        /// A host, or a member's name or id
        host: HostName,
        /// The host of the inventory that takes its place [default: the same host]
        #[arg(long, value_name = "NEW")]
        with: Option<HostName>,
    },
    /// Make another voter the leader
    #[command(after_help = "Example:\n  quorate member move-leader node2")]
    MoveLeader {
        /// A host, or a member's name or id
        host: HostName,
    },
}

pub async fn run(command: Command, options: &Options, report: &Report) -> Result<()> {
    let cluster = options.cluster(report)?;
    let intent = match command {
        Command::Add { hosts } => Intent::AddMembers(hosts),
        Command::Remove { hosts } => Intent::RemoveMembers(hosts),
        Command::Replace { host, with } => Intent::ReplaceMember { old: host, with },
        Command::MoveLeader { host } => Intent::MoveLeader(host),
    };
    let is_about_the_leader = matches!(intent, Intent::MoveLeader(_));
    let Some(outcome) = operations::run(&options.context(&cluster, report), intent).await? else { return Ok(()) };
    let observed = outcome.observer.last();
    report.set("endpoints", observed.endpoints());
    let verdict = outcome.verdict();
    let leader = observed.leader().map(|leader| &leader.host).filter(|_| is_about_the_leader);
    leader.inspect(|host| report.set("leader", host));
    let result = leader
        .map_or_else(|| format!("Endpoints: {}", Url::join(&observed.endpoints())), |host| format!("Leader: {host}"));
    report.print(format!("{verdict}: {}\n{result}", summary(&observed)));
    Ok(())
}
