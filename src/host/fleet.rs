//! The hosts of one run, each with its SSH connection or the reason why connecting failed.

use std::collections::BTreeMap;

use super::HostName;
use crate::{
    error::{Error, ErrorId, Result},
    ssh::{Client, Failure, FailureKind, Script, Session, Target},
};

/// A connected host, on which scripts run as root.
#[derive(Clone)]
pub struct Host {
    pub name: HostName,
    pub session: Session,
}

impl Host {
    /// Runs a script and returns its output. An exit status other than 0 is an error that names the host and the
    /// script.
    pub async fn run(&self, script: Script) -> Result<String> {
        let name = script.name();
        let output = self.session.run(script).await.map_err(|failure| unreachable(&self.name, &failure))?;
        if output.status == 0 {
            return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
        }
        let lines: Vec<&str> = output.stderr.lines().filter(|line| !line.trim().is_empty()).collect();
        let reason = lines.iter().skip(lines.len().saturating_sub(3)).copied().collect::<Vec<_>>().join("; ");
        let reason = if reason.is_empty() { format!("status {}", output.status) } else { reason };
        Err(Error::failed(ErrorId::Host, format!("cannot {name}: {reason}")).on(&self.name))
    }
}

/// Returns the error for a host on which SSH or sudo failed.
pub fn unreachable(host: &HostName, failure: &Failure) -> Error {
    let id = if failure.kind == FailureKind::Sudo { ErrorId::Sudo } else { ErrorId::Ssh };
    Error { help: failure.help.clone(), ..Error::failed(id, failure.to_string()).on(host) }
}

pub struct Fleet {
    client: Client,
    hosts: BTreeMap<HostName, Result<Host, Failure>>,
}

impl Fleet {
    pub fn new(client: Client) -> Self {
        Self { client, hosts: BTreeMap::new() }
    }

    /// Connects in parallel to the wanted hosts that have not been tried yet, and returns their names.
    pub async fn connect(&mut self, wanted: BTreeMap<HostName, Target>) -> Vec<HostName> {
        let (names, targets): (Vec<_>, Vec<_>) =
            wanted.into_iter().filter(|(name, _)| !self.hosts.contains_key(name)).unzip();
        for (name, session) in names.iter().zip(self.client.connect_all(&targets).await) {
            self.hosts.insert(name.clone(), session.map(|session| Host { name: name.clone(), session }));
        }
        names
    }

    /// Returns every host that was tried, sorted by name.
    pub fn all(&self) -> impl Iterator<Item = (&HostName, Result<&Host, &Failure>)> {
        self.hosts.iter().map(|(name, host)| (name, host.as_ref()))
    }

    pub fn connected(&self) -> impl Iterator<Item = &Host> {
        self.hosts.values().flatten()
    }

    pub fn host(&self, name: &HostName) -> Result<&Host> {
        match self.hosts.get(name) {
            Some(host) => host.as_ref().map_err(|failure| unreachable(name, failure)),
            None => Err(Error::failed(ErrorId::Ssh, "the inventory does not say how to reach this host").on(name)),
        }
    }

    /// Writes the log of scripts to `file`, including the scripts that have already run.
    pub fn log_to(&self, file: std::fs::File) {
        self.client.log_to(file);
    }
}
