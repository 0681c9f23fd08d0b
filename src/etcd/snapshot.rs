//! Saves a member's snapshot to a file, checking it on the way.

use std::{io::Write, time::Duration};

use aws_lc_rs::digest::{Context, SHA256, SHA256_OUTPUT_LEN};

use super::{Api, api::within};
use crate::{
    error::{Error, Result},
    state::PendingFile,
};

/// A snapshot ends in the SHA-256 of all that comes before. This checks that in constant memory.
pub struct Checksum {
    digest: Context,
    /// The last bytes so far, which may turn out to be the sum.
    tail: Vec<u8>,
}

impl Default for Checksum {
    fn default() -> Self {
        Self { digest: Context::new(&SHA256), tail: Vec::new() }
    }
}

impl Checksum {
    pub fn update(&mut self, bytes: &[u8]) {
        self.tail.extend_from_slice(bytes);
        let (body, sum) = self.tail.split_at(self.tail.len().saturating_sub(SHA256_OUTPUT_LEN));
        self.digest.update(body);
        self.tail = sum.to_vec();
    }

    pub fn holds(self) -> bool {
        self.digest.finish().as_ref() == self.tail
    }
}

impl Api {
    /// Returns the size. `progress` hears the bytes so far and their total; `patience` is how long it may stall.
    pub async fn save_snapshot(
        &self,
        mut file: PendingFile,
        patience: Duration,
        progress: impl Fn(u64, u64),
    ) -> Result<u64> {
        let failed = |why: &dyn std::fmt::Display| Error::failed("snapshot", format!("cannot save a snapshot: {why}"));
        let request = async { Ok(self.client.maintenance_client().snapshot().await?) };
        let mut stream = within(patience, request).await.map_err(|e| failed(&e))?;
        let (mut checksum, mut size) = (Checksum::default(), 0_u64);
        while let Some(part) = within(patience, async { Ok(stream.message().await?) }).await.map_err(|e| failed(&e))? {
            file.write_all(part.blob()).map_err(|e| failed(&e))?;
            checksum.update(part.blob());
            size += part.blob().len() as u64;
            progress(size, size.saturating_add(part.remaining_bytes()));
        }
        if !checksum.holds() {
            return Err(failed(&"what arrived does not match its SHA-256"));
        }
        tokio::task::block_in_place(|| file.commit())?;
        Ok(size)
    }
}
