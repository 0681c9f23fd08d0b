//! Bytes from the system's random source, for tokens, nonces and serial numbers.

use crate::error::{Error, ErrorId};

#[derive(Debug, thiserror::Error)]
#[error("cannot get random bytes from the system: {0}")]
pub struct NoRandom(getrandom::Error);

impl From<NoRandom> for Error {
    fn from(why: NoRandom) -> Self {
        Self::failed(ErrorId::Random, why.to_string())
    }
}

pub fn bytes<const N: usize>() -> Result<[u8; N], NoRandom> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(NoRandom)?;
    Ok(bytes)
}

/// Returns `N` random bytes as `2 * N` hex digits.
pub fn hex<const N: usize>() -> Result<String, NoRandom> {
    bytes::<N>().map(hex::encode)
}

/// Seeds AWS-LC's random generator in the background, while the first connections are being made. Keys and TLS
/// handshakes use that generator, and seeding it takes 60 ms.
pub fn warm_up() {
    tokio::task::spawn_blocking(|| aws_lc_rs::rand::fill(&mut [0]));
}
