//! Sends one HTTP GET request.

use std::{
    io::{ErrorKind, Read},
    time::Duration,
};

use ureq::{
    Agent, Proxy,
    tls::{RootCerts, TlsConfig},
};

use super::Url;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Body {
    pub reader: Box<dyn Read>,
    /// The place in the file at which the body starts. A server may ignore the wish for a later start.
    pub offset: u64,
    pub length: Option<u64>,
}

/// The reason why a request failed. Its text never holds the URL's login or query.
#[derive(Debug, thiserror::Error)]
pub enum HttpError {
    #[error("the server refuses access (HTTP {status})")]
    AccessDenied { status: u16, challenge: Option<String> },
    #[error("the server redirects from HTTPS to plain HTTP")]
    InsecureRedirect,
    #[error("the server redirects to something that is not a URL")]
    InvalidRedirect,
    #[error(transparent)]
    Other(ureq::Error),
}

impl HttpError {
    /// Returns true if the same request may well succeed in a moment. A closed port or an unknown name is a mistake.
    pub fn may_pass(&self) -> bool {
        match self {
            Self::Other(ureq::Error::StatusCode(status)) => matches!(status, 408 | 429 | 500..),
            Self::Other(ureq::Error::Io(error)) => {
                use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, TimedOut, UnexpectedEof};
                matches!(error.kind(), BrokenPipe | ConnectionAborted | ConnectionReset | TimedOut | UnexpectedEof)
            }
            Self::Other(ureq::Error::Timeout(phase)) => {
                !matches!(phase, ureq::Timeout::Resolve | ureq::Timeout::Connect)
            }
            _ => false,
        }
    }
}

/// Requests `url` from the byte `offset` on, and returns `None` if the server has no such file. The request, and any later read of the body,
/// fails when no data arrives for `stall_timeout`.
pub fn get(
    url: &Url,
    accept: &str,
    offset: u64,
    proxy: Option<Proxy>,
    stall_timeout: Duration,
) -> Result<Option<Body>, HttpError> {
    let config = Agent::config_builder()
        .user_agent(concat!("quorate/", env!("CARGO_PKG_VERSION")))
        .accept_encoding("identity")
        .http_status_as_error(false)
        .https_only(url.is_https)
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .timeout_resolve(Some(CONNECT_TIMEOUT))
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .timeout_per_read(Some(stall_timeout))
        .timeout_per_write(Some(stall_timeout))
        .proxy(proxy);
    let mut request = config.build().new_agent().get(url.without_login()).header("accept", accept);
    if let Some(authorization) = &url.authorization {
        request = request.header("authorization", authorization);
    }
    if offset > 0 {
        request = request.header("range", format!("bytes={offset}-"));
    }
    match request.call() {
        Ok(response) if matches!(response.status().as_u16(), 404 | 410) => Ok(None),
        Ok(response) if matches!(response.status().as_u16(), 401 | 403) => {
            let challenge = response.headers().get("www-authenticate").and_then(|value| value.to_str().ok());
            Err(HttpError::AccessDenied { status: response.status().as_u16(), challenge: challenge.map(str::to_owned) })
        }
        Ok(response) if !response.status().is_success() => {
            Err(HttpError::Other(ureq::Error::StatusCode(response.status().as_u16())))
        }
        Ok(response) => {
            let (offset, body) = (if response.status() == 206 { offset } else { 0 }, response.into_body());
            Ok(Some(Body { offset, length: body.content_length(), reader: Box::new(body.into_reader()) }))
        }
        // ureq's own text for the next two errors would quote a URL with its query.
        Err(ureq::Error::RequireHttpsOnly(_)) => Err(HttpError::InsecureRedirect),
        Err(ureq::Error::BadUri(_)) => Err(HttpError::InvalidRedirect),
        Err(error) => Err(HttpError::Other(error)),
    }
}
