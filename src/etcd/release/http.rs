//! Fetches a URL, whose credentials are never shown.

use std::{fmt, io::Read, net::IpAddr, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use percent_encoding::percent_decode_str;
use ureq::{
    Agent,
    http::Uri,
    tls::{RootCerts, TlsConfig},
};

use super::lacking;
use crate::error::{Error, ErrorId, Result};

const CONNECT_LIMIT: Duration = Duration::from_secs(15);

/// Displays without its login and its query, either of which may be a secret.
#[derive(Clone)]
pub struct Url {
    /// Scheme, host and path.
    plain: String,
    /// Empty, or from the `?` on.
    query: String,
    authorization: Option<String>,
    loopback: bool,
}

pub struct Body {
    pub reader: Box<dyn Read>,
    pub length: Option<u64>,
}

impl Url {
    pub fn parse(text: &str) -> Result<Self> {
        // Where the password ends cannot be told in a bad URL, so none of it is quoted.
        Self::split(text).ok_or_else(|| {
            lacking("etcd.source is not a valid URL".into())
                .help("write https://[USER:PASSWORD@]HOST/PATH, with any other @, and a password's / ? #, as %XX")
        })
    }

    fn split(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://")?;
        let (authority, rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let (path, query) = rest.split_at(rest.find('?').unwrap_or(rest.len()));
        let (login, host) = authority.rsplit_once('@').map_or((None, authority), |(login, host)| (Some(login), host));
        let plain = format!("{scheme}://{host}{}", path.trim_end_matches('/'));
        let uri: Uri = format!("{plain}{query}").parse().ok()?;
        let name = uri.host()?;
        // An `@` after the host means that a password held a `/`, and that what looks like the host is a part of it.
        if rest.contains('@') || path.contains('#') || name.is_empty() || (host != name && uri.port().is_none()) {
            return None;
        }
        let authorization = login.map(|login| {
            let login = if login.contains(':') { login.to_owned() } else { format!("{login}:") };
            format!("Basic {}", STANDARD.encode(percent_decode_str(&login).collect::<Vec<u8>>()))
        });
        let loopback =
            name == "localhost" || name.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        Some(Self { plain, query: query.to_owned(), authorization, loopback })
    }

    pub fn file_name(&self) -> &str {
        self.plain.rsplit('/').next().unwrap_or_default()
    }

    pub fn join(&self, path: &str) -> Self {
        Self { plain: format!("{}/{path}", self.plain), ..self.clone() }
    }

    pub fn sibling(&self, name: &str) -> Self {
        let folder = self.plain.strip_suffix(self.file_name()).unwrap_or_default();
        Self { plain: format!("{folder}{name}"), ..self.clone() }
    }

    /// Tells apart what two URLs lead to, whoever logs in.
    pub fn key(&self) -> String {
        format!("{}{}", self.plain, self.query)
    }

    /// `None` when the server has no such file. Gives up when nothing arrives for `patience`.
    pub fn get(&self, patience: Duration) -> Result<Option<Body>> {
        let mut config = Agent::config_builder()
            .user_agent(concat!("quorate/", env!("CARGO_PKG_VERSION")))
            .accept_encoding("identity")
            .https_only(self.plain.starts_with("https:"))
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .timeout_resolve(Some(CONNECT_LIMIT))
            .timeout_connect(Some(CONNECT_LIMIT))
            .timeout_per_read(Some(patience))
            .timeout_per_write(Some(patience));
        if self.loopback {
            // A proxy's loopback is not ours.
            config = config.proxy(None);
        }
        let mut request = config.build().new_agent().get(self.key());
        if let Some(authorization) = &self.authorization {
            request = request.header("authorization", authorization);
        }
        match request.call().map(ureq::http::Response::into_body) {
            Ok(body) => Ok(Some(Body { length: body.content_length(), reader: Box::new(body.into_reader()) })),
            Err(ureq::Error::StatusCode(404 | 410)) => Ok(None),
            Err(ureq::Error::StatusCode(status @ (401 | 403))) => Err(self
                .failed(format!("the server refuses access (HTTP {status})"))
                .help("check the URL, and its login: https://USER:PASSWORD@HOST/PATH")),
            // These two quote a URL, with its query.
            Err(ureq::Error::RequireHttpsOnly(_)) => Err(self.failed("it redirects from HTTPS to plain HTTP")),
            Err(ureq::Error::BadUri(_)) => Err(self.failed("it redirects to something that is not a URL")),
            Err(error) => Err(self.failed(error)),
        }
    }

    pub fn failed(&self, reason: impl fmt::Display) -> Error {
        Error::preflight(ErrorId::Download, format!("cannot download {self}: {reason}")).help(
            "try again; behind a proxy, set HTTPS_PROXY; with no network, give a release tarball with --etcd-source",
        )
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.plain)
    }
}
