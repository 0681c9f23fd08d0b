//! A connection to a port of a member or of an API server, through an SSH connection.

use std::{io, sync::Arc};

use rustls::{ClientConfig, pki_types::ServerName};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_rustls::TlsConnector;

use crate::{
    host::Address,
    secret::Secret,
    ssh::{Session, Stream},
};

/// The most that is read of an HTTP response. The metrics of the busiest member are far smaller.
const RESPONSE_SIZE_LIMIT: u64 = 16 << 20;

/// The route to one port of a member, and the TLS settings to use there.
#[derive(Clone)]
pub struct Dial {
    /// The host that makes the TCP connection.
    pub from: Session,
    pub to: Address,
    pub port: u16,
    /// The name that the member's certificate must hold.
    pub name: Address,
    pub transport: Transport,
}

#[derive(Clone)]
pub enum Transport {
    Tls(Arc<ClientConfig>),
    /// Only a member that is not adopted yet is asked without TLS. With auth on, such a member needs a password.
    Plain {
        root_password: Option<Secret>,
    },
}

pub(super) trait Connection: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Connection for T {}

impl Dial {
    pub(super) async fn connect(&self, protocol: &str) -> io::Result<Box<dyn Connection>> {
        let stream = self.from.tunnel(&self.to.to_string(), self.port).await?;
        self.handshake(stream, protocol).await
    }

    async fn handshake(&self, stream: Stream, protocol: &str) -> io::Result<Box<dyn Connection>> {
        let Transport::Tls(tls) = &self.transport else { return Ok(Box::new(stream)) };
        let mut tls = ClientConfig::clone(tls);
        tls.alpn_protocols = vec![protocol.into()];
        // A resumed session would hide a certificate that has changed since.
        tls.resumption = rustls::client::Resumption::disabled();
        let name = ServerName::try_from(self.name.to_string()).map_err(io::Error::other)?;
        Ok(Box::new(TlsConnector::from(Arc::new(tls)).connect(name, stream).await?))
    }

    /// Fetches `path` and returns the body. Any status but 200 is an error.
    pub async fn get(&self, path: &str) -> io::Result<String> {
        match self.send("GET", path, "").await? {
            (200, body) => Ok(body),
            (status, _) => Err(io::Error::other(format!("{path}: HTTP {status}"))),
        }
    }

    /// Sends a request with a body of JSON, which may be empty, and returns the status and the body of the response.
    pub async fn send(&self, method: &str, path: &str, body: &str) -> io::Result<(u16, String)> {
        let stream = self.request(self.from.tunnel(&self.to.to_string(), self.port).await?, method, path, body).await?;
        let mut response = Vec::new();
        stream.take(RESPONSE_SIZE_LIMIT).read_to_end(&mut response).await?;
        parse_response(path, &response)
    }

    /// Checks that the member answers a request over `stream`, an open TCP connection. Only an answer shows that the
    /// member accepted our certificate, because in TLS 1.3 the client's handshake ends before the server checks it.
    pub async fn check_responds(&self, stream: Stream) -> io::Result<()> {
        self.request(stream, "GET", "/version", "").await?.read_u8().await.map(drop)
    }

    /// Sends a request. It uses HTTP/1.0, which has no chunked encoding, so the body is all that follows the
    /// headers.
    async fn request(&self, stream: Stream, method: &str, path: &str, body: &str) -> io::Result<Box<dyn Connection>> {
        let mut stream = self.handshake(stream, "http/1.1").await?;
        let (host, length) = (self.name.with_port(self.port), body.len());
        // Kubernetes must be told which kind of patch it gets.
        let subtype = if method == "PATCH" { "strategic-merge-patch+json" } else { "json" };
        let request = format!(
            "{method} {path} HTTP/1.0\r\nHost: {host}\r\nContent-Type: application/{subtype}\r\nContent-Length: {length}\r\n\r\n{body}"
        );
        stream.write_all(request.as_bytes()).await?;
        stream.flush().await?;
        Ok(stream)
    }
}

fn parse_response(path: &str, response: &[u8]) -> io::Result<(u16, String)> {
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut head = httparse::Response::new(&mut headers);
    let parsed =
        head.parse(response).map_err(|error| io::Error::other(format!("{path}: invalid HTTP response: {error}")))?;
    let httparse::Status::Complete(body_start) = parsed else { return Err(io::ErrorKind::UnexpectedEof.into()) };
    Ok((
        head.code.unwrap_or_default(),
        String::from_utf8_lossy(response.get(body_start..).unwrap_or_default()).into_owned(),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_complete_response_has_a_status_and_a_body() {
        let body = |response: &str| parse_response("/metrics", response.as_bytes());
        assert_eq!(body("HTTP/1.0 200 OK\r\nDate: x\r\n\r\na\r\n\r\nb").unwrap(), (200, "a\r\n\r\nb".into()));
        assert_eq!(body("HTTP/1.0 403 Forbidden\r\n\r\n").unwrap(), (403, String::new()));
        for cut_off in ["", "HTTP/1.0 200 OK\r\nDate"] {
            assert_eq!(body(cut_off).unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
        }
        assert!(body("SSH-2.0 200 x\r\n\r\n").is_err());
    }
}
