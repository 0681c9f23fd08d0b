//! The operations on a host whose root shell is running: scripts, tunnels and the lock.

use std::{io, net::IpAddr, sync::Arc, time::Duration};

use tokio::net::TcpStream;

use super::{
    Failure, FailureKind, Input, Output, Script, Stream, command_line::CommandLine, connection::Connection,
    failure::reason, log::Log, request::Request, shell::Shell,
};

/// The status with which `shell.sh` reports that another process holds the lock.
const LOCK_HELD: i32 = 75;
/// From this round trip on, one SSH channel cannot fill a link of 1 Gbit/s.
const FAR: Duration = Duration::from_millis(15);
/// This is more than a link through a satellite takes.
const MAX_ROUND_TRIP: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Lock {
    Taken,
    /// Another process holds the lock, and this is how that process describes itself.
    HeldBy(String),
}

/// A root shell on one host. Scripts run one after another, in the order of the calls. The connection is closed when
/// the last clone of the session is dropped.
#[derive(Clone)]
pub struct Session(pub(super) Arc<SessionState>);

pub(super) struct SessionState {
    pub name: String,
    pub address: String,
    pub server_address: Option<IpAddr>,
    pub command_line: CommandLine,
    /// The connection to the host, or `None` if the host is the controller.
    pub connection: Option<Arc<Connection>>,
    pub shell: Shell,
    pub log: Log,
}

impl Session {
    /// Returns the name or address that SSH connected to, after the ssh config was applied.
    pub fn address(&self) -> &str {
        &self.0.address
    }

    /// Returns the host's own address in the SSH connection.
    pub fn server_address(&self) -> Option<IpAddr> {
        self.0.server_address
    }

    /// Returns the least time in which the host has answered, which is close to the network's round trip.
    pub fn round_trip(&self) -> Duration {
        self.0.shell.round_trip()
    }

    /// Returns true if round trips are worth saving. Pings decide this, because a busy host runs its scripts late.
    pub fn is_far(&self) -> bool {
        self.0.connection.as_ref().is_some_and(|connection| connection.ping_time().min(self.round_trip()) > FAR)
    }

    /// Lengthens a time limit by the round trips that the work takes, so that a far host is not taken for a silent one.
    pub fn allowing(&self, limit: Duration, round_trips: u32) -> Duration {
        limit + self.round_trip().min(MAX_ROUND_TRIP) * round_trips
    }

    /// Waits until no caller waits for a script on this host.
    pub async fn await_idle(&self) {
        self.0.shell.await_idle().await;
    }

    /// Returns the command with which the operator can run `remote_command` as root on this host. Words that need no
    /// quoting may be appended to the command.
    pub fn command_line(&self, remote_command: &[&str]) -> String {
        self.0.command_line.running(remote_command)
    }

    /// Runs a script. The script runs to its end even if this future is dropped.
    pub async fn run(&self, script: Script) -> Result<Output, Failure> {
        self.0.shell.call(self.script_request(script)).await
    }

    /// Runs a script like `run`, and streams its stdout to `sink`.
    pub async fn download(&self, script: Script, sink: std::fs::File) -> Result<Output, Failure> {
        self.0.shell.call(Request { sink: Some(sink.into()), ..self.script_request(script) }).await
    }

    /// Takes the host's lock, and holds it until `unlock` or the end of the session. Another run that finds the lock
    /// taken is shown `holder`.
    pub async fn lock(&self, holder: &str, wait: Duration) -> Result<Lock, Failure> {
        let mut request = self.request("lock", vec![format!("{:.3}", wait.as_secs_f64()), holder.into()]);
        request.timeout = request.timeout.saturating_add(wait);
        self.0.shell.expect_lock();
        let output = self.0.shell.call(request).await?;
        match output.status {
            0 => Ok(Lock::Taken),
            LOCK_HELD if output.stdout.is_empty() => Ok(Lock::HeldBy("another process".into())),
            LOCK_HELD => Ok(Lock::HeldBy(String::from_utf8_lossy(&output.stdout).into_owned())),
            // A host that cannot be locked must not be changed.
            _ => {
                let failure = Failure::new(FailureKind::Lost, "cannot take the lock").quoting(output.stderr.as_bytes());
                Err(self.0.shell.mark_lost(failure.help("check that /run is writable, and that flock is installed")))
            }
        }
    }

    pub async fn unlock(&self) -> Result<(), Failure> {
        self.0.shell.call(self.request("unlock", Vec::new())).await.map(drop)
    }

    /// Frees the lock and ends the shell, behind the scripts that have been started. Later scripts fail.
    pub fn leave(&self) {
        self.0.shell.leave();
    }

    /// Opens a TCP stream that starts from this host. Fails with `Unsupported` if its SSH server forbids forwarding.
    pub async fn forward(&self, host: &str, port: u16) -> io::Result<Stream> {
        self.require_shell()?;
        match &self.0.connection {
            Some(connection) => connection.tunnel(host, port).await,
            None => direct(host, port).await,
        }
    }

    /// Opens a TCP stream from this session's host to `host`. If the SSH server forbids forwarding, the stream starts
    /// from the nearest bastion that allows forwarding, or else from the controller.
    pub async fn tunnel(&self, host: &str, port: u16) -> io::Result<Stream> {
        self.require_shell()?;
        let failed = |error: io::Error, way: &str| io::Error::new(error.kind(), format!("{} ({way})", reason(&error)));
        let loopback = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        let mut why = "";
        for connection in std::iter::successors(self.0.connection.as_ref(), |connection| connection.bastion()) {
            match connection.tunnel(host, port).await {
                // A loopback address gets no fallback, because from a bastion or the controller it would be another
                // machine.
                Err(error) if error.kind() == io::ErrorKind::Unsupported && !loopback => {}
                Err(error) => return Err(failed(error, &format!("through SSH to {}{why}", connection.host()))),
                Ok(stream) => return Ok(stream),
            }
            why = ", as the host's SSH server forbids forwarding";
        }
        direct(host, port).await.map_err(|error| failed(error, &format!("directly from this machine{why}")))
    }

    /// Fails if the shell is lost. The lock is lost with the shell, so nothing more may be done on the host.
    fn require_shell(&self) -> io::Result<()> {
        self.0.shell.lost().map_or(Ok(()), |failure| Err(io::Error::new(io::ErrorKind::NotConnected, failure)))
    }

    /// Makes a request that calls the function `name` in `shell.sh`.
    fn request(&self, name: &'static str, arguments: Vec<String>) -> Request {
        Request {
            name,
            entry: self.0.log.begin(&self.0.name, name, &arguments),
            script: None,
            arguments,
            inputs: Vec::new(),
            progress: None,
            timeout: Duration::from_secs(30),
            sink: None,
        }
    }

    fn script_request(&self, script: Script) -> Request {
        let Script { name, text, arguments, inputs, progress, timeout } = script;
        let size: u64 = inputs.iter().map(Input::size).sum();
        let entry = self.0.log.begin(&self.0.name, name, &arguments);
        let arguments = [vec![size.to_string(), name.into()], arguments].concat();
        Request { name, script: Some(text), arguments, inputs, progress, timeout, sink: None, entry }
    }
}

async fn direct(host: &str, port: u16) -> io::Result<Stream> {
    let stream = TcpStream::connect((host, port)).await?;
    stream.set_nodelay(true)?;
    Ok(Box::new(stream))
}
