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

    /// Wraps a URL as etcd reported it, without checks. A member that was added by hand can have any URL.
    pub fn verbatim(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn address_and_port(&self) -> Option<(Address, u16)> {
        let (address, port) = self.0.split_once("://")?.1.rsplit_once(':')?;
        address.parse().ok().zip(port.parse().ok())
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
