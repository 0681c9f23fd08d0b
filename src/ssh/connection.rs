//! One SSH connection to a host or a bastion, with its key exchange and its channels.

use std::{
    io,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use russh::{
    Channel, ChannelId, ChannelOpenFailure, Preferred, SshId, cipher,
    client::{self, DisconnectReason, Msg},
    kex,
    keys::PublicKeyOrCertificate,
};
use tokio::sync::{mpsc, oneshot};

use super::{
    Failure, FailureKind, Stream,
    dial::{Dialled, ProxyProcess},
    known_hosts::{ExpectedHostKeys, HostKeyVerdict, NewKey},
    liveness::{KEEPALIVE, Liveness, MonitoredStream, SILENCE_TIMEOUT},
    settings::Settings,
    stream::{self, Process, Reader},
};
use crate::{mutex::locked, report};

/// The reason why an attempt to log in gave no connection.
#[derive(Clone)]
pub enum LoginError {
    Failed(Failure),
    /// The server refused the login for a reason that may be temporary, as sshd does when it exceeds MaxStartups.
    Busy(Failure),
    /// The host key is unknown, and the operator may still accept it.
    UnknownKey(Box<NewKey>),
}

impl From<Failure> for LoginError {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

/// What the server has sent during the login. russh's task writes these fields.
#[derive(Default)]
struct ServerMessages {
    verdict: Option<HostKeyVerdict>,
    banner: String,
    disconnect_message: Option<String>,
}

/// The server's reason for refusing a channel, and a receipt that is dropped once the reason has been read.
type ChannelRefusal = (String, oneshot::Sender<()>);

pub struct Handler {
    expected: ExpectedHostKeys,
    messages: Arc<Mutex<ServerMessages>>,
    refusals: mpsc::UnboundedSender<ChannelRefusal>,
}

impl client::Handler for Handler {
    type Error = russh::Error;

    async fn check_server_key(&mut self, key: &PublicKeyOrCertificate) -> Result<bool, Self::Error> {
        let verdict = self.expected.verify(key);
        let trusted = matches!(verdict, HostKeyVerdict::Known | HostKeyVerdict::Accepted(_));
        locked(&self.messages).verdict = Some(verdict);
        Ok(trusted)
    }

    async fn auth_banner(&mut self, banner: &str, _: &mut client::Session) -> Result<(), Self::Error> {
        locked(&self.messages).banner = banner.into();
        Ok(())
    }

    /// russh passes neither the server's reason nor the channel's id to the caller that opens a channel. This handler
    /// waits for the receipt, so only one refusal is pending at a time and each caller reads its own.
    async fn channel_open_failure(
        &mut self,
        _: ChannelId,
        _: ChannelOpenFailure,
        text: &str,
        _: &str,
        _: &mut client::Session,
    ) -> Result<(), Self::Error> {
        let (receipt, received) = oneshot::channel();
        let _ = self.refusals.send((text.into(), receipt));
        let _ = tokio::time::timeout(Duration::from_secs(1), received).await;
        Ok(())
    }

    async fn disconnected(&mut self, why: DisconnectReason<Self::Error>) -> Result<(), Self::Error> {
        if let DisconnectReason::ReceivedDisconnect(disconnect) = why {
            locked(&self.messages).disconnect_message = Some(disconnect.message);
        }
        Ok(())
    }
}

/// Ends russh's task when dropped, even if the task is stuck in a key exchange or a write.
struct CloseOnDrop(Arc<Liveness>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.close();
    }
}

pub struct Connection {
    pub handle: client::Handle<Handler>,
    host: String,
    bastion: Option<Arc<Connection>>,
    liveness: CloseOnDrop,
    messages: Arc<Mutex<ServerMessages>>,
    refusals: tokio::sync::Mutex<mpsc::UnboundedReceiver<ChannelRefusal>>,
    forbids_forwarding: AtomicBool,
    has_run_command: AtomicBool,
    /// The least time that a ping has taken.
    ping_time: Mutex<Duration>,
    _proxy: Option<ProxyProcess>,
}

impl Connection {
    /// Does the key exchange, and verifies the host key. Also returns the host key if it is new and was accepted
    /// without asking the operator.
    pub async fn handshake(
        dialled: Dialled,
        settings: &Settings,
        bastion: Option<Arc<Connection>>,
        expected: ExpectedHostKeys,
    ) -> Result<(Self, Option<NewKey>), LoginError> {
        let Dialled { stream, greeting_timeout, mut proxy } = dialled;
        let liveness = CloseOnDrop(Arc::default());
        let messages = Arc::<Mutex<ServerMessages>>::default();
        let (refuse, refusals) = mpsc::unbounded_channel();
        let config = Arc::new(config(&expected));
        let handler = Handler { expected, messages: messages.clone(), refusals: refuse };
        let connected =
            client::connect_stream(config, MonitoredStream::new(stream, liveness.0.clone(), greeting_timeout), handler)
                .await;
        let verdict = locked(&messages).verdict.take();
        let (handle, new_key) = match (connected, verdict) {
            (_, Some(HostKeyVerdict::Refused(failure))) => return Err(failure.into()),
            (_, Some(HostKeyVerdict::Unknown(key))) => return Err(LoginError::UnknownKey(key.into())),
            (Ok(handle), Some(HostKeyVerdict::Accepted(key))) => (handle, Some(key)),
            (Ok(handle), _) => (handle, None),
            (Err(error), _) => {
                return Err(
                    explain_handshake_error(error, settings, &liveness.0, greeting_timeout, proxy.as_mut()).await
                );
            }
        };
        let connection = Self {
            handle,
            host: settings.host.clone(),
            bastion,
            liveness,
            messages,
            refusals: refusals.into(),
            forbids_forwarding: false.into(),
            has_run_command: false.into(),
            ping_time: Mutex::new(Duration::MAX),
            _proxy: proxy,
        };
        Ok((connection, new_key))
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn bastion(&self) -> Option<&Arc<Connection>> {
        self.bastion.as_ref()
    }

    /// Returns the server's disconnect message, or else its login banner.
    pub fn last_message(&self) -> String {
        let messages = locked(&self.messages);
        messages.disconnect_message.clone().unwrap_or_else(|| messages.banner.clone())
    }

    /// Pings the server, and returns the new `ping_time`.
    pub async fn ping(&self) -> Duration {
        let began = Instant::now();
        let time = self.handle.send_ping().await.map_or(Duration::MAX, |()| began.elapsed());
        let mut least = locked(&self.ping_time);
        *least = time.min(*least);
        *least
    }

    pub fn ping_time(&self) -> Duration {
        *locked(&self.ping_time)
    }

    pub fn expect_keepalives(&self) {
        self.liveness.0.expect_keepalives();
    }

    pub fn close(&self) {
        self.liveness.0.close();
    }

    /// Returns a failure if this connection, or the connection to one of its bastions, ended because the server fell
    /// silent.
    pub fn timeout_failure(&self) -> Option<Failure> {
        if self.liveness.0.timed_out() {
            let message = format!("{} fell silent: no answer in {}", self.host, report::duration(SILENCE_TIMEOUT));
            return Some(Failure::new(FailureKind::Lost, message).help("check the host and the network to it"));
        }
        self.bastion.as_ref()?.timeout_failure()
    }

    /// Starts `command` in the user's login shell.
    pub async fn exec(self: &Arc<Self>, command: &str, terminal: bool, process: Process) -> io::Result<Stream> {
        let is_first = !self.has_run_command.swap(true, Relaxed);
        let mut channel = self.opened(self.handle.channel_open_session().await).await;
        // With MaxSessions 1, the server may not yet have closed the channel of an earlier command.
        for pause in [20, 100, 500, 2000] {
            if channel.is_ok() || is_first {
                break;
            }
            tokio::time::sleep(Duration::from_millis(pause)).await;
            channel = self.opened(self.handle.channel_open_session().await).await;
        }
        let channel = channel?;
        if terminal {
            channel.request_pty(true, "dumb", 200, 50, 0, 0, &[]).await.map_err(io::Error::other)?;
        }
        channel.exec(true, command).await.map_err(io::Error::other)?;
        Ok(stream::from_channel(self.clone(), channel, Reader::Reliable, process))
    }

    /// Opens a stream that carries the SSH connection to a host behind this bastion.
    pub async fn jump(self: &Arc<Self>, host: &str, port: u16) -> io::Result<Stream> {
        self.forward(host, port, Reader::Reliable).await
    }

    /// Opens a TCP stream from the server to `host`. Fails with `Unsupported` if the server forbids forwarding.
    pub async fn tunnel(self: &Arc<Self>, host: &str, port: u16) -> io::Result<Stream> {
        if self.forbids_forwarding.load(Relaxed) {
            return Err(forbidden());
        }
        let stream = self.forward(host, port, Reader::Unreliable).await;
        if stream.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::Unsupported) {
            self.forbids_forwarding.store(true, Relaxed);
        }
        stream
    }

    /// Opens the channel in a separate task, so that a channel that opens after the caller has given up is closed
    /// again.
    async fn forward(self: &Arc<Self>, host: &str, port: u16, reader: Reader) -> io::Result<Stream> {
        let (connection, host) = (self.clone(), host.to_owned());
        let opening = tokio::spawn(async move {
            let channel = connection.handle.channel_open_direct_tcpip(host, port.into(), "127.0.0.1", 0).await;
            let channel = connection.opened(channel).await?;
            Ok(stream::from_channel(connection, channel, reader, Process::default()))
        });
        opening.await?
    }

    /// Returns the channel, or turns the server's reason for refusing it into an `io::ErrorKind`.
    async fn opened(&self, channel: Result<Channel<Msg>, russh::Error>) -> io::Result<Channel<Msg>> {
        let refusal = match channel {
            Ok(channel) => return Ok(channel),
            Err(russh::Error::ChannelOpenFailure(refusal)) => refusal,
            Err(_) => return Err(io::Error::new(io::ErrorKind::NotConnected, "the SSH connection was closed")),
        };
        let text = self.refusals.lock().await.recv().await.map(|(text, _receipt)| text).unwrap_or_default();
        if matches!(refusal, ChannelOpenFailure::AdministrativelyProhibited | ChannelOpenFailure::UnknownChannelType) {
            return Err(forbidden());
        }
        let kinds = [
            ("refused", io::ErrorKind::ConnectionRefused),
            ("timed out", io::ErrorKind::TimedOut),
            ("No route", io::ErrorKind::HostUnreachable),
            ("unreachable", io::ErrorKind::NetworkUnreachable),
        ];
        let kind = kinds.iter().find(|(word, _)| text.contains(word)).map_or(io::ErrorKind::Other, |(_, kind)| *kind);
        // Dropbear sends no reason.
        Err(io::Error::new(kind, if text.is_empty() { "the connection failed".into() } else { text }))
    }
}

fn forbidden() -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, "the SSH server forbids it")
}

fn config(expected: &ExpectedHostKeys) -> client::Config {
    // russh's defaults lack the NIST curves, which are all that a host in FIPS mode may offer, and put the slowest
    // groups first. AES-GCM is the fastest cipher wherever the processor has AES.
    const KEX: &[kex::Name] = &[
        kex::MLKEM768X25519_SHA256,
        kex::CURVE25519,
        kex::CURVE25519_PRE_RFC_8731,
        kex::ECDH_SHA2_NISTP256,
        kex::ECDH_SHA2_NISTP384,
        kex::ECDH_SHA2_NISTP521,
        kex::SNTRUP761X25519_SHA512,
        kex::SNTRUP761X25519_SHA512_OPENSSH,
        kex::DH_G14_SHA256,
        kex::DH_G16_SHA512,
        kex::DH_GEX_SHA256,
        kex::DH_G18_SHA512,
        kex::EXTENSION_SUPPORT_AS_CLIENT,
        kex::EXTENSION_OPENSSH_STRICT_KEX_AS_CLIENT,
    ];
    const CIPHERS: &[cipher::Name] = &[
        cipher::AES_256_GCM,
        cipher::AES_128_GCM,
        cipher::CHACHA20_POLY1305,
        cipher::AES_256_CTR,
        cipher::AES_192_CTR,
        cipher::AES_128_CTR,
    ];
    let key = expected.algorithms();
    let certificates = if expected.has_authority() { key.clone() } else { Vec::new() };
    client::Config {
        client_id: SshId::Standard(concat!("SSH-2.0-quorate_", env!("CARGO_PKG_VERSION")).into()),
        preferred: Preferred {
            kex: KEX.into(),
            cipher: CIPHERS.into(),
            key: key.into(),
            host_key_certificates: certificates.into(),
            ..Preferred::DEFAULT
        },
        keepalive_interval: Some(KEEPALIVE),
        // `MonitoredStream` decides when a silent server has timed out, so russh's own limit is turned off.
        keepalive_max: 0,
        ..client::Config::default()
    }
}

async fn explain_handshake_error(
    error: russh::Error,
    settings: &Settings,
    liveness: &Liveness,
    greeting_timeout: Duration,
    proxy: Option<&mut ProxyProcess>,
) -> LoginError {
    let place = settings.host_and_port();
    let failure = |message: String| Failure::new(FailureKind::Connect, message);
    let closed = matches!(error, russh::Error::Disconnect | russh::Error::IO(_) | russh::Error::HUP);
    match (error, proxy) {
        _ if liveness.timed_out() => {
            failure(format!("{place} sent no SSH greeting in {}", report::duration(greeting_timeout)))
                .help("check that this is sshd's port, and that the host is not hung")
                .into()
        }
        (_, Some(proxy)) if closed => {
            let text = proxy.final_stderr().await;
            let failure = failure("the ProxyCommand ended".into()).quoting(&text);
            // OpenSSH prints this when a busy server closes the connection. With -q it prints nothing.
            let busy = text.is_empty() || String::from_utf8_lossy(&text).contains("_exchange_identification");
            if busy { LoginError::Busy(failure) } else { failure.into() }
        }
        _ if closed => LoginError::Busy(
            failure(format!("{place} closes each connection before the login"))
                .help("see sshd's log on the host; MaxStartups, PerSourcePenalties or hosts.deny may be the cause"),
        ),
        (russh::Error::NoCommonAlgo { theirs, .. }, _) => {
            failure(format!("{place} offers only algorithms that quorate lacks: {}", theirs.join(", ")))
                .help("allow a current algorithm in the host's sshd_config")
                .into()
        }
        (russh::Error::Version, _) => failure(format!("{place} does not speak SSH")).help("check the port").into(),
        (error, _) => failure(format!("no key exchange with {place}: {error}")).into(),
    }
}
