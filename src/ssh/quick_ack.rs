//! Acknowledges at once what an SSH server sends.
//!
//! Until a command runs, sshd holds a small packet back while an earlier one is unacknowledged. After the login it sends
//! its host keys, which need no answer, so Linux would delay the acknowledgement and with it the first channel by 40 ms.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll},
};

use tokio::{
    io::{AsyncRead, ReadBuf},
    net::{TcpStream, tcp::OwnedReadHalf},
};

use super::Stream;

pub fn wrap(stream: TcpStream) -> Stream {
    let (read, write) = stream.into_split();
    Box::new(tokio::io::join(QuickAck(read), write))
}

struct QuickAck(OwnedReadHalf);

impl AsyncRead for QuickAck {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.0).poll_read(context, buf);
        // The kernel keeps this option only for a moment, so it is set again whenever all has been read.
        #[cfg(target_os = "linux")]
        if read.is_pending() {
            let _ = self.0.as_ref().set_quickack(true);
        }
        read
    }
}
