//! The name of an outside client, which its certificate, its etcd user and its files share.

use std::str::FromStr;

use crate::etcd::User;

/// These are the names of quorate's own users, and of the files that lie beside a client's.
const RESERVED: [&str; 6] = ["root", "admin", "calico", "kube-apiserver", "ca", "peer-ca"];
/// X.509 allows this many characters in a common name.
const LONGEST: usize = 64;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ClientName(String);

impl FromStr for ClientName {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        // Some file systems do not tell `CA.crt` from `ca.crt`.
        let lower = name.to_ascii_lowercase();
        if RESERVED.contains(&lower.as_str()) || User::is_member_name(&lower) {
            return Err("quorate uses that name itself: choose another".into());
        }
        let is_safe = name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        if !is_safe || name.len() > LONGEST {
            return Err(format!(
                "use up to {LONGEST} letters, digits, `.`, `_` and `-`, starting with a letter or digit"
            ));
        }
        Ok(Self(name.into()))
    }
}

impl From<ClientName> for String {
    fn from(name: ClientName) -> Self {
        name.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_own_names_and_those_unfit_for_a_file_are_refused() {
        for name in ["root", "Admin", "member:node1", "calico", "kube-apiserver", "CA", "", "../x", ".x", "-x", "a b"] {
            assert!(name.parse::<ClientName>().is_err(), "{name}");
        }
        assert!("x".repeat(65).parse::<ClientName>().is_err());
        assert!("vault-1.example_com".parse::<ClientName>().is_ok());
    }
}
