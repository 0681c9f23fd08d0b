//! Measures how far a host's clock is from the controller's clock.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::{host::Host, ssh::Script};

/// The bounds, in seconds, on how far a clock is ahead of the controller's. The true offset lies between them, however
/// slow the host or the network was.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Offset {
    pub min: f64,
    pub max: f64,
}

impl Offset {
    pub const CONTROLLER: Self = Self { min: 0.0, max: 0.0 };

    pub async fn measure(host: &Host) -> Option<Self> {
        let now = || Some(SystemTime::now().duration_since(UNIX_EPOCH).ok()?.as_secs_f64());
        let before = now()?;
        let output = host.run(Script::new("read the clock", "exec date +%s.%N")).await.ok()?;
        let time = output.trim().parse::<f64>().ok().filter(|time| time.is_finite())?;
        Some(Self { min: time - now()?, max: time - before })
    }

    pub fn middle(self) -> f64 {
        self.min.midpoint(self.max)
    }

    pub fn error(self) -> f64 {
        (self.max - self.min) / 2.0
    }

    /// Returns the smallest possible difference between the two clocks, in seconds.
    pub fn gap(self, other: Self) -> f64 {
        (self.min - other.max).max(other.min - self.max).max(0.0)
    }
}
