//! The folder in which a host has the programs that quorate installs.

use std::{fmt, path::Path, str::FromStr};

/// An absolute, normalised path that needs no quoting in a shell or a unit.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct BinDir(String);

/// What a host shows of its `BinDir`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BinDirState {
    /// True if quorate has installed a program there. The host then keeps that folder, whatever the inventory says.
    pub is_in_use: bool,
    /// Why no program can be installed there, such as "is read-only".
    pub fault: Option<String>,
}

impl BinDir {
    pub const DEFAULT: &str = "/usr/local/bin";
    /// A host with another folder than the default has this link to it.
    pub(super) const LINK: &str = "/etc/quorate/bin";
    /// The units that quorate installs with programs in the folder.
    pub(super) const UNITS: &str = "etcd.service kubelet.service calico-node.service";

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn join(&self, program: &str) -> String {
        format!("{self}/{program}")
    }

    pub fn is_default(&self) -> bool {
        self.0 == Self::DEFAULT
    }

    /// Returns `script` after a start that sets `$bin` to the host's folder. `wanted` is the folder for a host that has
    /// none yet.
    pub fn prefix_script(wanted: Option<&Self>, script: &str) -> String {
        let wanted = wanted.map_or("", Self::as_str);
        format!("link={} units='{}' wanted={wanted}\n{}{script}", Self::LINK, Self::UNITS, include_str!("bin_dir.sh"))
    }
}

impl Default for BinDir {
    fn default() -> Self {
        Self(Self::DEFAULT.into())
    }
}

impl FromStr for BinDir {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        /// A package manager owns these folders, a boot empties them, or etcd's unit hides them.
        const UNFIT: &str =
            "/bin /boot /dev /etc /home /proc /root /run /sbin /sys /tmp /usr/bin /usr/sbin /var/run /var/tmp";

        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "/._-+".contains(letter);
        let parts: Vec<&str> = text.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        if !text.starts_with('/') || !text.chars().all(is_plain) || text.len() > 200 || parts.contains(&"..") {
            return Err(format!(
                "{text:?} must be an absolute path of up to 200 letters, digits and `/._-+`, without `..`"
            ));
        }
        let folder = format!("/{}", parts.join("/"));
        match UNFIT.split(' ').find(|tree| Path::new(&folder).starts_with(tree)).or(parts.is_empty().then_some("/")) {
            Some(tree) => Err(format!("quorate installs no programs in {tree}: choose a folder such as /opt/bin")),
            None => Ok(Self(folder)),
        }
    }
}

impl fmt::Display for BinDir {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_normalised_and_an_unsafe_one_is_refused() {
        assert_eq!("/opt//k8s/./bin/".parse::<BinDir>().unwrap().join("etcd"), "/opt/k8s/bin/etcd");
        assert!("/usr/local/bin/".parse::<BinDir>().unwrap().is_default());
        for text in
            ["", "/", "bin", "/opt/a b", "/opt/$x", "/opt/%i", "/opt/../etc", "/usr/bin", "/home/ops/bin", "/tmp"]
        {
            assert!(text.parse::<BinDir>().is_err(), "{text}");
        }
    }
}
