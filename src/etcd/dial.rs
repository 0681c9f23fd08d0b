//! A TLS connection to one of a member's ports, through an SSH connection.

use std::{io, sync::Arc};

use rustls::{ClientConfig, pki_types::ServerName};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_rustls::{TlsConnector, client::TlsStream};

use crate::{
    host::Address,
    ssh::{Session, Stream},
};

/// The most that is read of an HTTP response. The metrics of the busiest member are far smaller.
const LARGEST_PAGE: u64 = 16 << 20;

/// The route to one port of a member, and the TLS settings to use there.
#[derive(Clone)]
pub struct Dial {
    /// The host that makes the TCP connection.
    pub from: Session,
    pub to: Address,
    pub port: u16,
    /// The name that the member's certificate must hold.
    pub name: Address,
    pub tls: Arc<ClientConfig>,
}

impl Dial {
    pub(super) async fn connect(&self, protocol: &str) -> io::Result<TlsStream<Stream>> {
        let stream = self.from.tunnel(&self.to.to_string(), self.port).await?;
        self.handshake(stream, protocol).await
    }

    async fn handshake(&self, stream: Stream, protocol: &str) -> io::Result<TlsStream<Stream>> {
        let mut tls = ClientConfig::clone(&self.tls);
        tls.alpn_protocols = vec![protocol.into()];
        // A resumed session would hide a certificate that has changed since.
        tls.resumption = rustls::client::Resumption::disabled();
        let name = ServerName::try_from(self.name.to_string()).map_err(io::Error::other)?;
        TlsConnector::from(Arc::new(tls)).connect(name, stream).await
    }

    /// Fetches `path` over HTTPS and returns the body. Any status but 200 is an error.
    pub async fn get(&self, path: &str) -> io::Result<String> {
        let stream = self.request(self.from.tunnel(&self.to.to_string(), self.port).await?, path).await?;
        let mut page = Vec::new();
        stream.take(LARGEST_PAGE).read_to_end(&mut page).await?;
        match String::from_utf8_lossy(&page).split_once("\r\n\r\n") {
            Some((head, body)) if head.split(' ').nth(1) == Some("200") => Ok(body.into()),
            Some((head, _)) => Err(io::Error::other(format!("{path}: {}", head.lines().next().unwrap_or_default()))),
            None => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    }

    /// Checks that the member answers a request over `stream`, an open TCP connection. Only an answer shows that the
    /// member accepted our certificate, because in TLS 1.3 the client's handshake ends before the server checks it.
    pub async fn knock(&self, stream: Stream) -> io::Result<()> {
        self.request(stream, "/version").await?.read_u8().await.map(drop)
    }

    /// Sends a GET request. It uses HTTP/1.0, which has no chunked encoding, so the body is all that follows the
    /// headers.
    async fn request(&self, stream: Stream, path: &str) -> io::Result<TlsStream<Stream>> {
        let mut stream = self.handshake(stream, "http/1.1").await?;
        let request = format!("GET {path} HTTP/1.0\r\nHost: {}\r\n\r\n", self.name.with_port(self.port));
        stream.write_all(request.as_bytes()).await?;
        stream.flush().await?;
        Ok(stream)
    }
}
