//! Computes SHA-256 sums on a host.

use std::time::Duration;

use super::Host;
use crate::{error::Result, ssh::Script};

/// Returns `script` after the definition of the shell function `sha256`, which prints the checksum of its input.
pub fn with_sha256(script: &str) -> String {
    [include_str!("sha256.sh"), script].concat()
}

impl Host {
    /// Returns the SHA-256 of a file in hex.
    pub async fn checksum(&self, path: &str, timeout: Duration) -> Result<String> {
        let script = Script::new("compute a checksum", with_sha256(r#"sha256 <"$1""#)).arg(path);
        Ok(self.run(script.timeout(timeout)).await?.trim().into())
    }
}
