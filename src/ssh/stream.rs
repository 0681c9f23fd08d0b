//! Turns an SSH channel or a local process into a stream of bytes.

use std::{
    ffi::OsStr,
    io,
    os::{fd::OwnedFd, unix::net::UnixStream},
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::BytesMut;
use russh::{Channel, ChannelMsg, Sig, client::Msg};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, duplex},
    process::Command,
    sync::Notify,
    time::timeout,
};

use super::{connection::Connection, passwords, throttle::UploadThrottle};
use crate::mutex::locked;

/// The most bytes that are buffered for a slow reader. The memory is allocated only as needed.
const MAX_UNREAD: usize = 8 << 20;
const MAX_UNSENT: usize = 128 << 10;

pub trait Duplex: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Duplex for T {}

pub type Stream = Box<dyn Duplex>;

/// Whether the reader of a stream can be trusted to keep reading. russh cannot slow down a single channel, so a channel
/// that is not read stalls its whole connection.
#[derive(Clone, Copy)]
pub enum Reader {
    /// The reader always reads again, so the connection may wait for it.
    Reliable,
    /// The reader may stop reading, so its stream is closed if it falls too far behind.
    Unreliable,
}

/// The last bytes that a program wrote to stderr, kept for the error message if the program fails.
#[derive(Clone, Default)]
pub struct Stderr(Arc<Mutex<Vec<u8>>>);

impl Stderr {
    pub fn push(&self, bytes: &[u8]) {
        let mut kept = locked(&self.0);
        kept.extend_from_slice(bytes);
        let excess = kept.len().saturating_sub(4096);
        kept.drain(..excess);
    }

    pub fn bytes(&self) -> Vec<u8> {
        locked(&self.0).clone()
    }
}

/// The program at the other end of a channel.
#[derive(Clone, Default)]
pub struct Process {
    pub stderr: Stderr,
    kill: Arc<Notify>,
}

impl Process {
    /// Asks the server to send SIGKILL. A server may ignore that, as OpenSSH does under a forced command.
    pub fn kill(&self) {
        self.kill.notify_one();
    }
}

/// Wraps a channel in a stream. The stream keeps `connection` open, and dropping the stream closes the channel.
pub fn from_channel(connection: Arc<Connection>, channel: Channel<Msg>, reader: Reader, process: Process) -> Stream {
    let Process { stderr, kill } = process;
    let (incoming, receiving) = duplex(MAX_UNREAD);
    let (outgoing, mut sending) = duplex(MAX_UNSENT);
    let reader_timeout = match reader {
        Reader::Reliable => Duration::MAX,
        Reader::Unreliable => Duration::from_secs(1),
    };
    tokio::spawn(async move {
        let (mut from_host, to_host) = channel.split();
        let (mut dropped, mut received) = tokio::io::split(receiving);
        let throttle = UploadThrottle::default();
        let receive = async {
            while let Some(message) = from_host.wait().await {
                match message {
                    ChannelMsg::Data { data } => timeout(reader_timeout, received.write_all(&data)).await??,
                    ChannelMsg::ExtendedData { data, .. } => stderr.push(&data),
                    ChannelMsg::WindowAdjusted { new_size } => throttle.saw_window(new_size),
                    ChannelMsg::Eof => received.shutdown().await?,
                    ChannelMsg::Failure => {
                        stderr.push(b"the SSH server refused the request\n");
                        break;
                    }
                    _ => {}
                }
            }
            io::Result::Ok(())
        };
        let send = async {
            let mut buffer = BytesMut::new();
            loop {
                buffer.reserve(MAX_UNSENT / 2);
                if sending.read_buf(&mut buffer).await? == 0 {
                    break;
                }
                throttle.admit(buffer.len()).await;
                to_host.data_bytes(buffer.split()).await.map_err(io::Error::other)?;
            }
            to_host.eof().await.map_err(io::Error::other)?;
            // Nothing is ever written in this direction, so the read ends only when the stream is dropped.
            dropped.read_u8().await
        };
        let measure = async {
            // Only streams with a reliable reader carry uploads, so only they need the throttle.
            if matches!(reader, Reader::Reliable) {
                throttle.measure(&connection).await;
            }
            std::future::pending().await
        };
        let signal = async {
            kill.notified().await;
            let _ = to_host.signal(Sig::KILL).await;
            std::future::pending().await
        };
        tokio::select! {
            () = measure => {}
            () = signal => {}
            _ = receive => {}
            _ = send => {}
        }
        drop((from_host, received, dropped, sending));
        let _ = to_host.close().await;
        drop(connection);
    });
    Box::new(tokio::io::join(incoming, outgoing))
}

/// Makes a command for the controller, with quorate's password variables removed from its environment.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_remove(passwords::SSH_VARIABLE).env_remove(passwords::SUDO_VARIABLE);
    command
}

/// Returns a stream that is connected to the stdin and stdout of `command`. The stream ends once `command` has been
/// dropped and its process has exited.
pub fn from_command(command: &mut Command) -> io::Result<Stream> {
    let (ours, theirs) = UnixStream::pair()?;
    command.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs));
    ours.set_nonblocking(true)?;
    Ok(Box::new(tokio::net::UnixStream::from_std(ours)?))
}
