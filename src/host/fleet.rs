//! The hosts of one run, each with its SSH connection or the reason why connecting failed.

use std::{collections::BTreeMap, sync::OnceLock};

use super::{
    HostName,
    lock::{Locked, lock, lock_again},
};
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
    /// If this is set, `lock` locks the hosts under this name.
    holder: Option<String>,
    hosts: BTreeMap<HostName, (Target, Login)>,
}

/// The outcome of a login. A later login is appended, because others may still refer to this one.
struct Login {
    host: Result<Host, Failure>,
    next: OnceLock<Box<Login>>,
}

impl Login {
    fn new(name: &HostName, session: Result<Session, Failure>) -> Self {
        Self { host: session.map(|session| Host { name: name.clone(), session }), next: OnceLock::new() }
    }

    fn latest(&self) -> &Self {
        self.next.get().map_or(self, |next| next.latest())
    }
}

impl Fleet {
    pub fn new(client: Client, holder: Option<String>) -> Self {
        Self { client, holder, hosts: BTreeMap::new() }
    }

    /// Connects in parallel to the wanted hosts that have not been tried yet, and returns their names.
    pub async fn connect(&mut self, wanted: BTreeMap<HostName, Target>) -> Vec<HostName> {
        let (names, targets): (Vec<_>, Vec<_>) =
            wanted.into_iter().filter(|(name, _)| !self.hosts.contains_key(name)).unzip();
        let sessions = self.client.connect_all(&targets).await;
        for ((name, target), session) in names.iter().zip(targets).zip(sessions) {
            self.hosts.insert(name.clone(), (target, Login::new(name, session)));
        }
        names
    }

    /// Locks those of these hosts that are connected, if this run takes locks.
    pub async fn lock(&self, names: &[HostName]) -> Result<Locked> {
        let Some(holder) = &self.holder else { return Ok(Locked::AtOnce) };
        lock(&self.connected().filter(|host| names.contains(&host.name)).collect::<Vec<_>>(), holder).await
    }

    /// Makes a second connection to a host. The fleet uses that connection only after `replace`.
    pub async fn connect_again(&self, name: &HostName) -> Result<Host> {
        let (target, _) = self.hosts.get(name).ok_or_else(|| unknown(name))?;
        let session = self.client.connect_all(std::slice::from_ref(target)).await.pop().ok_or_else(|| unknown(name))?;
        Login::new(name, session).host.map_err(|failure| unreachable(name, &failure))
    }

    /// Goes on with this connection in the place of one that has ended.
    pub async fn replace(&self, host: Host) -> Result<()> {
        if let Some(holder) = &self.holder {
            lock_again(&host, holder, |name| self.connected().find(|other| other.name.as_str() == name)).await?;
        }
        let (_, login) = self.hosts.get(&host.name).ok_or_else(|| unknown(&host.name))?;
        login.latest().next.get_or_init(|| Login::new(&host.name, Ok(host.session)).into());
        Ok(())
    }

    /// Returns every host that was tried, sorted by name.
    pub fn all(&self) -> impl Iterator<Item = (&HostName, Result<&Host, &Failure>)> {
        self.hosts.iter().map(|(name, (_, login))| (name, login.latest().host.as_ref()))
    }

    pub fn connected(&self) -> impl Iterator<Item = &Host> {
        self.all().filter_map(|(_, host)| host.ok())
    }

    pub fn host(&self, name: &HostName) -> Result<&Host> {
        let (_, login) = self.hosts.get(name).ok_or_else(|| unknown(name))?;
        login.latest().host.as_ref().map_err(|failure| unreachable(name, failure))
    }

    /// Writes the log of scripts to `file`, including the scripts that have already run.
    pub fn log_to(&self, file: std::fs::File) {
        self.client.log_to(file);
    }
}

fn unknown(name: &HostName) -> Error {
    Error::failed(ErrorId::Ssh, "the inventory does not say how to reach this host").on(name)
}
