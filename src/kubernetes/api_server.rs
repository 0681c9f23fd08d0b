//! How the API server on a host reaches etcd, whoever has run kubeadm there.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::layout;
use crate::{
    error::Result,
    etcd::Url,
    host::Host,
    pki::{CaId, Certificate},
    ssh::Script,
};

#[derive(Debug, Clone, Default)]
pub struct ApiServer {
    pub etcd_endpoints: BTreeSet<Url>,
    /// The certificates and keys for etcd that the manifest names, and that the host lacks.
    pub missing_files: Vec<String>,
    /// The CAs in the file that the manifest names.
    pub cas: BTreeSet<CaId>,
    /// True if that file was written after the server started. A server reads its CAs only once.
    pub has_unread_cas: bool,
}

impl ApiServer {
    /// Returns `None` if the host has no manifest of an API server.
    pub async fn read(host: &Host) -> Result<Option<Self>> {
        let script = Script::new("look at the API server", include_str!("api_server.sh")).arg(layout::API_SERVER_POD);
        Ok(Self::parse(&host.run(script).await?))
    }

    pub fn knows_any(&self, endpoints: &[Url]) -> bool {
        endpoints.iter().any(|url| self.etcd_endpoints.contains(url))
    }

    /// Returns true if the server accepts a member whose certificate is from `ca`.
    pub fn trusts(&self, ca: &CaId) -> bool {
        self.cas.contains(ca) && !self.has_unread_cas
    }

    fn parse(output: &str) -> Option<Self> {
        let values = |key: &'static str| output.lines().filter_map(move |line| line.strip_prefix(key));
        let time = |key: &'static str| values(key).find_map(|time| time.parse::<i64>().ok());
        let cas = values("ca ").find_map(|text| BASE64_STANDARD.decode(text).ok()).unwrap_or_default();
        Some(Self {
            etcd_endpoints: values("servers ").next()?.split(',').map(Url::verbatim).collect(),
            missing_files: values("missing ").map(str::to_owned).collect(),
            cas: Certificate::parse_all(&String::from_utf8_lossy(&cas)).iter().map(CaId::from).collect(),
            // The start is the sum of two times, each of which is rounded down.
            has_unread_cas: time("started ").zip(time("ca-written ")).is_some_and(|(start, write)| start + 2 < write),
        })
    }
}
