//! Parses and prints the keywords for roles, protocols and Calico's options.

use std::{fmt, str::FromStr};

use super::{CalicoMode, Datastore, Downloads, Encapsulation, Hosts, Ignore, Protocol, Role, findings::advice};

/// Implements `Display` and `FromStr` for an enum from one list of its variants' names.
macro_rules! keywords {
    ($type:ident, $noun:literal, { $($variant:ident => $word:literal),+ }) => {
        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self { $(Self::$variant => $word),+ })
            }
        }

        impl FromStr for $type {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                match text.to_ascii_lowercase().as_str() {
                    $($word => Ok(Self::$variant),)+
                    _ => Err(format!("{text:?} is not {}: {}", $noun, advice(text, &[$($word),+]))),
                }
            }
        }
    };
}

keywords!(Role, "a role", { Etcd => "etcd", ControlPlane => "control-plane", Worker => "worker" });
keywords!(Downloads, "a machine that can download", { Controller => "controller", Hosts => "hosts" });
keywords!(Protocol, "a protocol", { Tcp => "tcp", Udp => "udp" });
keywords!(CalicoMode, "a mode", { Kubernetes => "kubernetes", Host => "host", Off => "off" });
keywords!(Datastore, "a datastore", { Etcd => "etcd", Kubernetes => "kubernetes" });
keywords!(Encapsulation, "an encapsulation", { Vxlan => "vxlan", Ipip => "ipip", None => "none" });

impl FromStr for Ignore {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (check, host) = text.split_once(':').map_or((text, None), |(check, host)| (check, Some(host)));
        if check.is_empty() || !check.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) {
            return Err(format!("{text:?} is not CHECK or CHECK:HOST"));
        }
        Ok(Self { check: check.to_ascii_lowercase(), host: host.map(str::parse).transpose()? })
    }
}

impl fmt::Display for Ignore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.check)?;
        self.host.iter().try_for_each(|host| write!(f, ":{host}"))
    }
}

impl fmt::Display for Hosts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Role(role) => role.fmt(f),
            Self::One(host) => host.fmt(f),
        }
    }
}
