//! How far a host's clock is from the controller's.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::{host::Host, ssh::Script};

/// The seconds by which a clock is ahead lie between these two, however slow the host or the network was.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Offset {
    pub least: f64,
    pub most: f64,
}

impl Offset {
    pub const CONTROLLER: Self = Self { least: 0.0, most: 0.0 };

    pub async fn measure(host: &Host) -> Option<Self> {
        let now = || Some(SystemTime::now().duration_since(UNIX_EPOCH).ok()?.as_secs_f64());
        let before = now()?;
        let said = host.run(Script::new("read its clock", "exec date +%s.%N")).await.ok()?;
        let time = said.trim().parse::<f64>().ok().filter(|time| time.is_finite())?;
        Some(Self { least: time - now()?, most: time - before })
    }

    pub fn middle(self) -> f64 {
        self.least.midpoint(self.most)
    }

    pub fn error(self) -> f64 {
        (self.most - self.least) / 2.0
    }

    /// By how much the two clocks certainly differ.
    pub fn gap(self, other: Self) -> f64 {
        (self.least - other.most).max(other.least - self.most).max(0.0)
    }
}
