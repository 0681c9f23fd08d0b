//! The variables that point etcdctl at a cluster, and the file that holds them on a member.

use serde_json::json;

use super::{Url, layout};
use crate::{error::Result, host::File, pki::TrustDomain, templates::render};

/// Returns the shell lines that point etcdctl at a cluster.
pub fn etcdctl_env(endpoints: &[Url], ca: &str, cert: &str, key: &str) -> Result<String> {
    let values = json!({"endpoints": Url::join(endpoints), "ca": ca, "cert": cert, "key": key});
    render(include_str!("../../templates/etcdctl.env"), &values)
}

/// `etcdctl.env`, with which root and the backup timer use etcdctl on a member.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct EnvFile {
    pub endpoints: Vec<Url>,
    /// False on a member that has no certificate for etcdctl yet, where the server certificate stands in.
    pub has_own_certificate: bool,
}

impl EnvFile {
    pub fn file(&self) -> Result<File> {
        let domain = TrustDomain::Client;
        let (cert, key) = match self.has_own_certificate {
            true => (layout::ETCDCTL_CERT, layout::ETCDCTL_KEY),
            false => (layout::cert(domain), layout::key(domain)),
        };
        Ok(File::public(layout::ENV, etcdctl_env(&self.endpoints, layout::ca(domain), cert, key)?))
    }

    /// Reads `file` back, if it is exactly as `Self::file` writes it.
    pub fn parse(file: &File) -> Option<Self> {
        let words = shlex::split(file.content.lines().next()?)?;
        let list = words.last()?.strip_prefix("ETCDCTL_ENDPOINTS=")?;
        let endpoints = Url::split(list);
        let env = Self { endpoints, has_own_certificate: file.content.contains(layout::ETCDCTL_CERT) };
        (env.file().ok()? == *file).then_some(env)
    }
}
