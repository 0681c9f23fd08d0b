//! An SSH channel, or a local process, as a stream of bytes.

use std::{
    ffi::OsStr,
    io,
    os::{fd::OwnedFd, unix::net::UnixStream},
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::BytesMut;
use russh::{Channel, ChannelMsg, client::Msg};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, duplex},
    process::Command,
    time::timeout,
};

use super::{connection::Connection, passwords, throttle::UploadThrottle};
use crate::mutex::locked;

/// The most that is held for a reader who lags. It is taken only as needed.
const MAX_UNREAD: usize = 8 << 20;
const MAX_UNSENT: usize = 128 << 10;

pub trait Duplex: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Duplex for T {}

pub type Stream = Box<dyn Duplex>;

/// russh cannot slow one channel down: a channel that is not read stops its whole connection.
#[derive(Clone, Copy)]
pub enum Reader {
    /// Always comes back for more, so the connection may wait for it.
    Reliable,
    /// Loses its stream when it falls too far behind.
    Unreliable,
}

/// The end of what a program wrote to stderr, for the message if it fails.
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

/// The stream keeps `connection` open, and closes the channel when it is dropped.
pub fn from_channel(connection: Arc<Connection>, channel: Channel<Msg>, reader: Reader, stderr: Stderr) -> Stream {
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
            // Nothing is ever written this way, so the read ends when the stream is dropped.
            dropped.read_u8().await
        };
        let measure = async {
            // Only these carry uploads.
            if matches!(reader, Reader::Reliable) {
                throttle.measure(&connection).await;
            }
            std::future::pending().await
        };
        tokio::select! {
            () = measure => {}
            _ = receive => {}
            _ = send => {}
        }
        drop((from_host, received, dropped, sending));
        let _ = to_host.close().await;
        drop(connection);
    });
    Box::new(tokio::io::join(incoming, outgoing))
}

/// A program on the controller, which does not get to see the passwords in the environment.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_remove(passwords::SSH_VARIABLE).env_remove(passwords::SUDO_VARIABLE);
    command
}

/// Makes the stream the stdin and stdout of `command`. It ends once `command` is dropped and its process is gone.
pub fn from_command(command: &mut Command) -> io::Result<Stream> {
    let (ours, theirs) = UnixStream::pair()?;
    command.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs));
    ours.set_nonblocking(true)?;
    Ok(Box::new(tokio::net::UnixStream::from_std(ours)?))
}
