//! Opens the byte stream to an SSH server: by TCP, through a bastion, or through a ProxyCommand.

use std::{io, process::Stdio, sync::Arc, time::Duration};

use futures::future::select_ok;
use tokio::{io::AsyncReadExt, net::TcpStream, task::JoinHandle, time::timeout};

use super::{
    Failure, FailureKind, Stream,
    connection::Connection,
    failure::reason,
    quick_ack,
    settings::{Proxy, Settings},
    stream::{self, Stderr},
};
use crate::report;

/// A ProxyCommand gets at least this long, because it may have to do a login of its own first.
const PROXY_COMMAND_TIMEOUT: Duration = Duration::from_secs(30);
/// The delay between the attempts to connect to each of the addresses of one name.
const STAGGER: Duration = Duration::from_millis(250);

pub struct Dialled {
    pub stream: Stream,
    /// How long the server may take to send the first byte of its greeting.
    pub greeting_timeout: Duration,
    pub proxy: Option<ProxyProcess>,
}

pub struct ProxyProcess {
    stderr: Stderr,
    ended: JoinHandle<()>,
}

impl ProxyProcess {
    /// Waits briefly for the process to end, and returns what it wrote to stderr.
    pub async fn final_stderr(&mut self) -> Vec<u8> {
        let _ = timeout(Duration::from_millis(200), &mut self.ended).await;
        self.stderr.bytes()
    }
}

/// Kills the process, which may not notice that its input has ended while it is still connecting.
impl Drop for ProxyProcess {
    fn drop(&mut self) {
        self.ended.abort();
    }
}

pub async fn dial(settings: &Settings, bastion: Option<&Arc<Connection>>, limit: Duration) -> Result<Dialled, Failure> {
    let limit = settings.connect_timeout.unwrap_or(limit);
    let connected = match (bastion, &settings.proxy) {
        (Some(bastion), _) => timeout(limit, bastion.jump(&settings.host, settings.port)).await,
        (None, Proxy::Command(command)) => {
            return spawn(command, limit.max(PROXY_COMMAND_TIMEOUT)).map_err(|error| {
                Failure::new(FailureKind::Connect, format!("cannot start the ProxyCommand: {}", reason(&error)))
            });
        }
        (None, _) => timeout(limit, tcp(&settings.host, settings.port)).await,
    };
    let (seen, help) = match connected {
        Ok(Ok(stream)) => return Ok(Dialled { stream, greeting_timeout: limit, proxy: None }),
        Err(_) => (
            format!("no answer in {}", report::duration(limit)),
            "check that the host is up, and that no firewall drops SSH",
        ),
        Ok(Err(error)) => (
            reason(&error),
            match error.kind() {
                io::ErrorKind::ConnectionRefused => "check that sshd runs there, and on this port",
                io::ErrorKind::Unsupported => {
                    "allow forwarding in the bastion's sshd_config: AllowTcpForwarding, PermitOpen"
                }
                _ => "check the address, and that the host is up",
            },
        ),
    };
    let from = bastion.map(|bastion| format!(" from the bastion {}", bastion.host())).unwrap_or_default();
    Err(Failure::new(FailureKind::Connect, format!("cannot connect to {}{from}: {seen}", settings.host_and_port()))
        .help(help))
}

/// Connects to whichever address answers first, so that a dead IPv6 route does not hide a working IPv4 route.
async fn tcp(host: &str, port: u16) -> io::Result<Stream> {
    let unknown = || io::Error::new(io::ErrorKind::NotFound, "the name does not resolve");
    let addresses = tokio::net::lookup_host((host, port)).await.map_err(|_| unknown())?;
    let attempts = addresses.zip(0..).map(|(address, index)| {
        Box::pin(async move {
            if index > 0 {
                tokio::time::sleep(STAGGER * index).await;
            }
            TcpStream::connect(address).await
        })
    });
    let attempts: Vec<_> = attempts.collect();
    if attempts.is_empty() {
        return Err(unknown());
    }
    let (stream, _) = select_ok(attempts).await?;
    stream.set_nodelay(true)?;
    Ok(quick_ack::wrap(stream))
}

fn spawn(line: &str, greeting_timeout: Duration) -> io::Result<Dialled> {
    let mut command = stream::command("/bin/sh");
    let stream = stream::from_command(&mut command)?;
    let mut child = command.arg("-c").arg(format!("exec {line}")).stderr(Stdio::piped()).kill_on_drop(true).spawn()?;
    let stderr = Stderr::default();
    let kept = stderr.clone();
    let ended = tokio::spawn(async move {
        let mut buffer = Vec::with_capacity(1024);
        if let Some(mut pipe) = child.stderr.take() {
            while let Ok(1..) = pipe.read_buf(&mut buffer).await {
                kept.push(&buffer);
                buffer.clear();
            }
        }
        let _ = child.wait().await;
    });
    Ok(Dialled { stream, greeting_timeout, proxy: Some(ProxyProcess { stderr, ended }) })
}
