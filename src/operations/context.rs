//! What every command that talks to hosts starts from.

use std::{fmt, time::Duration};

use crate::{
    error::Result,
    host::{Fleet, HostName},
    inventory::Cluster,
    observe::{HostSelection, Observer},
    random,
    report::Report,
    ssh,
    state::{Keyring, Record},
};

pub struct Context<'a> {
    pub cluster: &'a Cluster,
    pub report: &'a Report,
    pub keyring: Keyring,
    pub ssh: ssh::Options,
    /// How long a wait may see no progress.
    pub stall_timeout: Duration,
    pub dry_run: bool,
    /// True if a dry run that would change something ends with an exit code of its own.
    pub detailed_exit_code: bool,
    /// True if the operator has agreed to any plan in advance.
    pub yes: bool,
    /// True if preflight fixes what it can.
    pub fix: bool,
}

impl<'a> Context<'a> {
    /// Connects to the hosts and observes them. With a `holder`, each host is locked before it is read.
    pub async fn connect(&self, hosts: &HostSelection, holder: Option<&LockHolder>) -> Result<Observer<'a>> {
        let client = self.ssh_client()?;
        self.report.phase("connect to the hosts and read their state");
        self.connect_with(client, hosts, holder).await
    }

    pub fn ssh_client(&self) -> Result<ssh::Client> {
        random::warm_up();
        ssh::Client::new(self.ssh.clone(), self.report.clone())
    }

    /// Works like `connect`, with a client that may know the passwords already.
    pub async fn connect_with(
        &self,
        client: ssh::Client,
        hosts: &HostSelection,
        holder: Option<&LockHolder>,
    ) -> Result<Observer<'a>> {
        let fleet = Fleet::new(client, holder.map(ToString::to_string));
        Observer::start(self.cluster, fleet, self.keyring.clone(), hosts).await
    }

    /// Returns the members that a restore or a reset has had to leave behind.
    pub fn lost_hosts(&self) -> Result<Vec<HostName>> {
        let record = Record::load(&self.keyring.folder)?;
        Ok(record.into_iter().flat_map(|record| record.lost).map(|lost| lost.member.host).collect())
    }
}

/// Who holds the lock on the hosts. A second operator is shown this.
pub struct LockHolder {
    pub user: String,
    pub machine: String,
    command: &'static str,
    process: u32,
    /// A random word that tells this run from any other.
    pub run: String,
}

impl LockHolder {
    pub fn new(command: &'static str) -> Result<Self> {
        Ok(Self {
            user: std::env::var("SUDO_USER").or_else(|_| std::env::var("USER")).unwrap_or_else(|_| "somebody".into()),
            machine: sysinfo::System::host_name().unwrap_or_default(),
            command,
            process: std::process::id(),
            run: random::hex::<6>()?,
        })
    }
}

impl fmt::Display for LockHolder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { user, machine, command, process, run } = self;
        write!(f, "{user}@{machine}, `quorate {command}` (process {process}, run {run})")
    }
}
