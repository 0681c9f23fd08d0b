//! Chooses the proxy for a download from the usual variables, by curl's rules.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use ureq::{Proxy, ProxyProtocol};

use super::Url;

/// The way to a server. It displays as the end of a message about a failure, and without the proxy's login.
pub enum Route {
    Direct,
    Through(Proxy),
    /// The variables name a proxy that cannot be used, so the server is dialled directly.
    PastSocks,
}

impl Route {
    pub fn to(url: &Url, variables: &Matcher) -> Self {
        // A proxy would connect to its own loopback address instead of this machine's.
        let uri = url.without_login().parse().ok().filter(|_| !url.is_loopback);
        match uri.and_then(|uri| variables.intercept(&uri)) {
            Some(chosen) => http_proxy(&chosen).map_or(Self::PastSocks, Self::Through),
            None => Self::Direct,
        }
    }

    pub fn proxy(&self) -> Option<Proxy> {
        if let Self::Through(proxy) = self { Some(proxy.clone()) } else { None }
    }
}

fn http_proxy(chosen: &Intercept) -> Option<Proxy> {
    let (protocol, default_port) = match chosen.uri().scheme_str()? {
        "http" => (ProxyProtocol::Http, 80),
        "https" => (ProxyProtocol::Https, 443),
        _ => return None,
    };
    let mut proxy =
        Proxy::builder(protocol).host(chosen.uri().host()?).port(chosen.uri().port_u16().unwrap_or(default_port));
    if let Some(header) = chosen.basic_auth() {
        let login = String::from_utf8(BASE64_STANDARD.decode(header.as_bytes().strip_prefix(b"Basic ")?).ok()?).ok()?;
        let (user, password) = login.split_once(':').unwrap_or((&login, ""));
        proxy = proxy.username(user).password(password);
    }
    proxy.build().ok()
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Direct => Ok(()),
            Self::Through(proxy) => write!(
                f,
                " (through the proxy {}:{}, which must allow CONNECT to this server, or else name the server in NO_PROXY)",
                proxy.host(),
                proxy.port()
            ),
            Self::PastSocks => f.write_str(" (without a proxy, because quorate cannot use one with SOCKS)"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scheme_s_own_proxy_wins_and_no_proxy_takes_domains_and_networks() {
        let variables = Matcher::builder().all("socks5://192.0.2.1:1080").https("http://ops:hush%40@192.0.2.2:3128");
        let variables = variables.no("other.example, example.com,198.51.100.0/24").build();
        let route = |url: &str| Route::to(&Url::parse(url).unwrap(), &variables);
        let through = route("https://mirror.example/etcd");
        let proxy = through.proxy().unwrap();
        assert_eq!((proxy.host(), proxy.port(), proxy.username()), ("192.0.2.2", 3128, Some("ops")));
        assert!(through.to_string().contains("192.0.2.2:3128") && !through.to_string().contains("hush"));
        assert!(matches!(route("http://mirror.example/etcd"), Route::PastSocks));
        for direct in ["https://mirror.example.com/etcd", "https://198.51.100.7/etcd", "https://localhost/etcd"] {
            assert!(matches!(route(direct), Route::Direct), "{direct}");
        }
    }
}
