//! The options that every command takes, and what they open.

use std::{path::PathBuf, time::Duration};

use clap::Args;

use crate::{
    artifact::Source,
    calico::HostLinks,
    error::Result,
    inventory::{self, Cluster, Ignore},
    kubernetes,
    operations::{Context, source_folder},
    report::Report,
    ssh,
    state::{Folder, Keyring, OwnCa},
};

/// A host that has not answered within this time is dead or cut off.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Options {
    /// quorate's or Ansible's inventory
    #[arg(short, long, global = true, value_name = "PATH", default_value = "inventory.yaml")]
    pub inventory: PathBuf,
    /// The state folder [default: .quorate/NAME beside the inventory]
    #[arg(long, global = true, value_name = "DIR")]
    pub state_dir: Option<PathBuf>,
    /// Take every release from a folder that `quorate download` has filled
    #[arg(long, global = true, value_name = "DIR")]
    pub source: Option<PathBuf>,
    /// A folder of etcd's programs, a release tarball, or a mirror's URL
    #[arg(long, global = true, value_name = "SOURCE")]
    pub etcd_source: Option<String>,
    /// A folder of Kubernetes' programs and images, or a mirror's URL
    #[arg(long, global = true, value_name = "SOURCE")]
    pub kubernetes_source: Option<String>,
    /// The SSH user, where the inventory names none
    #[arg(short, long, global = true)]
    pub user: Option<String>,
    /// The SSH key, where the inventory names none
    #[arg(long, global = true, value_name = "FILE")]
    pub private_key: Option<PathBuf>,
    /// An ssh config to use instead of ~/.ssh/config
    #[arg(short = 'F', long, global = true, value_name = "FILE")]
    pub ssh_config: Option<PathBuf>,
    /// Ask for the SSH password (or set QUORATE_SSH_PASSWORD)
    #[arg(short = 'k', long, global = true)]
    pub ask_pass: bool,
    /// Ask for the sudo password (or set QUORATE_SUDO_PASSWORD)
    #[arg(short = 'K', long, global = true)]
    pub ask_become_pass: bool,
    /// Does nothing: sudo is used when the login is not root
    #[arg(short = 'b', long = "become", global = true, hide = true)]
    _become: bool,
    /// Trust and remember the keys of hosts that are not in known_hosts
    #[arg(long, global = true)]
    pub accept_new_host_keys: bool,
    /// Turn a failed preflight check into a warning; may be repeated
    #[arg(long, global = true, value_name = "CHECK[:HOST]", value_delimiter = ',')]
    pub ignore: Vec<Ignore>,
    /// How many hosts to log in to at once
    #[arg(long, global = true, value_name = "N", default_value_t = 64, value_parser = clap::value_parser!(u16).range(1..))]
    pub parallel: u16,
    /// How long a wait may see no progress
    #[arg(long, global = true, value_name = "DURATION", default_value = "60s", value_parser = parse_timeout)]
    pub timeout: Duration,
    /// Print the plan, and change nothing
    #[arg(long, global = true)]
    pub dry_run: bool,
    /// With --dry-run: exit with 5 if the plan would change something
    #[arg(long, global = true)]
    pub detailed_exit_code: bool,
    /// Agree to the plan without being asked
    #[arg(short, long, global = true)]
    pub yes: bool,
    /// Print one JSON object on stdout, also on failure
    #[arg(long, global = true)]
    pub json: bool,
    /// Show how each file changes, and each command that is sent to a host
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    pub verbose: u8,
}

pub fn parse_timeout(text: &str) -> Result<Duration, String> {
    let span = humantime::parse_duration(text).map_err(|error| format!("{error}; write it as 90s or 5m"))?;
    let sensible = (Duration::from_secs(1)..=Duration::from_secs(7 * 86_400)).contains(&span);
    if sensible { Ok(span) } else { Err("it must be between 1s and 7d".into()) }
}

impl Options {
    /// Loads the inventory, and applies what the command line overrides.
    pub fn cluster(&self, report: &Report) -> Result<Cluster> {
        self.cluster_with(false, report)
    }

    /// Works like `cluster`, for a command that has the option `--kubernetes`.
    pub fn cluster_with(&self, install_kubernetes: bool, report: &Report) -> Result<Cluster> {
        let mut cluster = inventory::load(&self.inventory)?;
        cluster.warnings.iter().for_each(|warning| report.warn(warning));
        if let Some(folder) = &self.source {
            source_folder::use_as_source(&mut cluster, &std::env::current_dir().unwrap_or_default().join(folder))?;
        }
        let parse = |source: &String| Source::parse(source, &std::env::current_dir().unwrap_or_default());
        cluster.etcd.source = self.etcd_source.as_ref().map_or(cluster.etcd.source, parse);
        cluster.kubernetes.source = self.kubernetes_source.as_ref().map_or(cluster.kubernetes.source, parse);
        cluster.kubernetes.install |= install_kubernetes;
        cluster.kubernetes.is_declined &= !install_kubernetes;
        let folder = self.keyring(&cluster).folder;
        let is_handed_off = HostLinks::load(&folder).is_ok_and(|links| !links.hosts.is_empty());
        cluster.calico.is_asked_for = is_handed_off;
        kubernetes::apply_defaults(&mut cluster, &folder, is_handed_off)?;
        cluster.preflight.ignore.extend(self.ignore.iter().cloned());
        Ok(cluster)
    }

    pub fn keyring(&self, cluster: &Cluster) -> Keyring {
        let default = || cluster.folder.join(".quorate").join(&cluster.name);
        let own_ca = cluster.pki.own_ca.clone().map(|own| OwnCa { cert: own.cert, key: own.key });
        Keyring { folder: Folder::new(self.state_dir.clone().unwrap_or_else(default)), own_ca }
    }

    /// Returns the state folder for a command that works without an inventory too.
    pub fn state_folder_if_known(&self, report: &Report) -> Result<Option<Folder>> {
        let is_known =
            self.state_dir.is_some() || self.inventory.as_os_str() != "inventory.yaml" || self.inventory.exists();
        is_known.then(|| self.state_folder(report)).transpose()
    }

    /// Returns the state folder without opening any of its files, which may be damaged.
    pub fn state_folder(&self, report: &Report) -> Result<Folder> {
        if let Some(path) = &self.state_dir {
            return Ok(Folder::new(path.clone()));
        }
        let cluster = inventory::load(&self.inventory)?;
        cluster.warnings.iter().for_each(|warning| report.warn(warning));
        Ok(self.keyring(&cluster).folder)
    }

    pub fn context<'a>(&self, cluster: &'a Cluster, report: &'a Report) -> Context<'a> {
        let ssh = ssh::Options {
            user: self.user.clone(),
            private_key: self.private_key.clone(),
            config: self.ssh_config.clone(),
            ask_pass: self.ask_pass,
            ask_become_pass: self.ask_become_pass,
            accept_new_host_keys: self.accept_new_host_keys,
            parallel: self.parallel.into(),
            connect_timeout: CONNECT_TIMEOUT,
        };
        let Self { timeout: stall_timeout, dry_run, detailed_exit_code, yes, .. } = *self;
        Context {
            cluster,
            report,
            keyring: self.keyring(cluster),
            ssh,
            stall_timeout,
            dry_run,
            detailed_exit_code,
            yes,
            fix: false,
        }
    }

    /// Returns `quorate` with the options that say which cluster is meant, for the commands that the output suggests.
    pub fn program(&self) -> String {
        let quoted = |flag: &str, path: &PathBuf| format!(" {flag} {}", ssh::quote(&path.to_string_lossy()));
        let inventory =
            Some(&self.inventory).filter(|path| path.as_os_str() != "inventory.yaml").map(|path| quoted("-i", path));
        let state_dir = self.state_dir.as_ref().map(|path| quoted("--state-dir", path));
        format!("quorate{}{}", inventory.unwrap_or_default(), state_dir.unwrap_or_default())
    }
}
