//! The ids and URLs that identify members and clusters.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::host::Address;

macro_rules! hex_id {
    ($name:ident) => {
        /// An id that is printed and stored in hex, as etcdctl prints it.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(try_from = "String", into = "String")]
        pub struct $name(pub u64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{:x}", self.0)
            }
        }

        impl From<$name> for String {
            fn from(id: $name) -> Self {
                id.to_string()
            }
        }

        impl TryFrom<String> for $name {
            type Error = std::num::ParseIntError;

            fn try_from(hex: String) -> Result<Self, Self::Error> {
                u64::from_str_radix(&hex, 16).map(Self)
            }
        }
    };
}

hex_id!(MemberId);
hex_id!(ClusterId);

/// A peer or client URL, kept as etcd's exact text. URLs are always compared whole, so that 192.0.2.2 is never mistaken
/// for the start of 192.0.2.21.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Url(String);

impl Url {
    pub fn https(address: &Address, port: u16) -> Self {
        Self(format!("https://{}", address.with_port(port)))
    }

    pub fn new(is_plain: bool, address: &Address, port: u16) -> Self {
        if is_plain { Self(format!("http://{}", address.with_port(port))) } else { Self::https(address, port) }
    }

    /// Returns true for HTTP without TLS.
    pub fn is_plain(&self) -> bool {
        self.0.starts_with("http://")
    }

    pub fn to_https(&self) -> Self {
        self.0.strip_prefix("http://").map_or_else(|| self.clone(), |rest| Self(format!("https://{rest}")))
    }

    /// Chooses, among the client URLs that a member advertises, the one that quorate uses and hands to clients. A port
    /// that still serves plain HTTP serves TLS too.
    pub fn endpoint_among(advertised: impl IntoIterator<Item = Self>) -> Option<Self> {
        let is_local = |url: &Self| url.address().is_none_or(|address| address.is_loopback());
        advertised.into_iter().map(|url| url.to_https()).min_by_key(|url| (is_local(url), url.clone()))
    }

    /// Reads a comma-separated list.
    pub fn split(list: &str) -> Vec<Self> {
        list.split(',').map(str::trim).filter(|url| !url.is_empty()).map(Self::verbatim).collect()
    }

    /// Wraps a URL as etcd reported it, without checks. A member that was added by hand can have any URL.
    pub fn verbatim(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns the host and the port, or `None` unless the text is one URL that spells out both.
    pub fn address_and_port(&self) -> Option<(Address, u16)> {
        // For http and https, the `url` crate drops a default port and rewrites hosts that end in a number. For a scheme
        // that it does not know, it keeps both as written.
        let url = url::Url::parse(&format!("etcd-{}", self.0)).ok()?;
        url.host_str()?.parse().ok().zip(url.port())
    }

    pub fn address(&self) -> Option<Address> {
        self.address_and_port().map(|(address, _)| address)
    }

    /// Returns the comma-separated list that etcd and its clients take.
    pub fn join<'a>(urls: impl IntoIterator<Item = &'a Self>) -> String {
        urls.into_iter().map(Self::as_str).collect::<Vec<_>>().join(",")
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_address_and_port_comes_back_out_of_its_url() {
        for address in ["192.0.2.1", "2001:db8::1", "::ffff:192.0.2.1", "node_1.example.com", "rack.1", "0x10"] {
            let address: Address = address.parse().unwrap();
            for port in [443, 2380] {
                assert_eq!(Url::https(&address, port).address_and_port(), Some((address.clone(), port)));
            }
        }
    }

    #[test]
    fn anything_but_one_url_with_a_port_has_no_address() {
        for text in ["", "a:2380", "https://a", "https://192.0.2.011:2380", "https://a:2380,https://b:2380"] {
            assert_eq!(Url::verbatim(text).address_and_port(), None, "{text}");
        }
    }
}
