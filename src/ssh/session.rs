//! A connection to one host: scripts as root, tunnels, and the lock.

use std::{io, net::IpAddr, sync::Arc, time::Duration};

use russh::{ChannelOpenFailure, client::Handle};
use tokio::io::{AsyncRead, AsyncWrite};

use super::{
    Failure, Output, Script,
    client::{Log, Verifier},
    quote,
    shell::Shell,
};

pub trait Duplex: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Duplex for T {}
pub type Stream = Box<dyn Duplex>;

pub enum Lock {
    Taken,
    HeldBy(String),
}

#[derive(Clone)]
pub struct Session {
    pub(super) handle: Arc<Handle<Verifier>>,
    pub(super) shell: Shell,
    pub(super) log: Log,
    pub(super) name: String,
    pub(super) address: String,
    pub(super) arrived_on: Option<IpAddr>,
    /// The words of the OpenSSH command that gives root on this host.
    pub(super) as_root: Vec<String>,
}

impl Session {
    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn arrived_on(&self) -> Option<IpAddr> {
        self.arrived_on
    }

    /// A line with which the operator can run `remote_command` as root on this host.
    pub fn command_line(&self, remote_command: &[&str]) -> String {
        let remote = remote_command
            .iter()
            .map(|word| if quote(word) == *word { quote(word) } else { format!("\"{}\"", quote(word)) });
        self.as_root.iter().map(|word| quote(word)).chain(remote).collect::<Vec<_>>().join(" ")
    }

    pub async fn run(&self, script: Script) -> Result<Output, Failure> {
        self.request("run", script, None).await
    }

    /// Streams the script's stdout to `sink`.
    pub async fn download(&self, script: Script, sink: std::fs::File) -> Result<Output, Failure> {
        self.request("run", script, Some(sink)).await
    }

    async fn request(
        &self,
        kind: &'static str,
        script: Script,
        sink: Option<std::fs::File>,
    ) -> Result<Output, Failure> {
        let (line, began) =
            (format!("{}: {}: {}", self.name, script.name(), script.quoted_arguments()), std::time::Instant::now());
        let output = self.shell.request(kind, script, sink).await?;
        self.log.write(format!("{line}: status {} in {} ms", output.status, began.elapsed().as_millis()));
        Ok(output)
    }

    /// A TCP connection that this host makes. Where it forbids forwarding, the error's kind is `Unsupported`.
    pub async fn forward(&self, host: &str, port: u16) -> io::Result<Stream> {
        match self.handle.channel_open_direct_tcpip(host, port.into(), "127.0.0.1", 0).await {
            Ok(channel) => Ok(Box::new(channel.into_stream())),
            Err(russh::Error::ChannelOpenFailure(ChannelOpenFailure::ConnectFailed)) => {
                Err(io::ErrorKind::ConnectionRefused.into())
            }
            Err(russh::Error::ChannelOpenFailure(_)) => Err(io::ErrorKind::Unsupported.into()),
            Err(error) => Err(io::Error::other(error)),
        }
    }

    /// As `forward`, or else straight from the controller.
    pub async fn tunnel(&self, host: &str, port: u16) -> io::Result<Stream> {
        match self.forward(host, port).await {
            Err(error) if error.kind() == io::ErrorKind::Unsupported => {
                Ok(Box::new(tokio::net::TcpStream::connect((host, port)).await?))
            }
            forwarded => forwarded,
        }
    }

    /// The lock is the shell's, so it ends with the connection, but not before the running script.
    pub async fn lock(&self, holder: &str, wait: Duration) -> Result<Lock, Failure> {
        const LOCK: &str = r#"umask 077; exec 9>>/run/quorate.lock; umask 022
            if flock -w "$2" 9; then printf %s "$1" >/run/quorate.lock; else cat /run/quorate.lock; false; fi"#;
        let output = self.request("own", Script::new("lock", LOCK).arg(holder).arg(wait.as_secs()), None).await?;
        Ok(if output.status == 0 {
            Lock::Taken
        } else {
            Lock::HeldBy(String::from_utf8_lossy(&output.stdout).into_owned())
        })
    }

    pub async fn unlock(&self) -> Result<(), Failure> {
        self.request("own", Script::new("unlock", "exec 9>&-"), None).await.map(drop)
    }
}
