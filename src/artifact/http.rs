//! Sends one HTTP GET request.

use std::{io::Read, time::Duration};

use ureq::{
    Agent,
    tls::{RootCerts, TlsConfig},
};

use super::Url;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Body {
    pub reader: Box<dyn Read>,
    pub length: Option<u64>,
}

/// The reason why a request failed. Its text never holds the URL's login or query.
#[derive(Debug, thiserror::Error)]
pub enum HttpError {
    #[error("the server refuses access (HTTP {0})")]
    AccessDenied(u16),
    #[error("the server redirects from HTTPS to plain HTTP")]
    InsecureRedirect,
    #[error("the server redirects to something that is not a URL")]
    InvalidRedirect,
    #[error(transparent)]
    Other(ureq::Error),
}

/// Requests `url`, and returns `None` if the server has no such file. The request, and any later read of the body,
/// fails when no data arrives for `stall_timeout`.
pub fn get(url: &Url, stall_timeout: Duration) -> Result<Option<Body>, HttpError> {
    let mut config = Agent::config_builder()
        .user_agent(concat!("quorate/", env!("CARGO_PKG_VERSION")))
        .accept_encoding("identity")
        .https_only(url.is_https)
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .timeout_resolve(Some(CONNECT_TIMEOUT))
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .timeout_per_read(Some(stall_timeout))
        .timeout_per_write(Some(stall_timeout));
    if url.is_loopback {
        // A proxy would connect to its own loopback address instead of this machine's.
        config = config.proxy(None);
    }
    let mut request = config.build().new_agent().get(url.without_login());
    if let Some(authorization) = &url.authorization {
        request = request.header("authorization", authorization);
    }
    match request.call().map(ureq::http::Response::into_body) {
        Ok(body) => Ok(Some(Body { length: body.content_length(), reader: Box::new(body.into_reader()) })),
        Err(ureq::Error::StatusCode(404 | 410)) => Ok(None),
        Err(ureq::Error::StatusCode(status @ (401 | 403))) => Err(HttpError::AccessDenied(status)),
        // ureq's own text for the next two errors would quote a URL with its query.
        Err(ureq::Error::RequireHttpsOnly(_)) => Err(HttpError::InsecureRedirect),
        Err(ureq::Error::BadUri(_)) => Err(HttpError::InvalidRedirect),
        Err(error) => Err(HttpError::Other(error)),
    }
}
