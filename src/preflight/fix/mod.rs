//! What `--fix` does on a host. Calico's fixes are in `calico/fix.rs`. Every fix is safe to repeat, so the next run
//! finishes one that was interrupted.

mod firewall;

use std::{collections::BTreeSet, fmt, time::Duration};

pub use firewall::{Firewall, FirewallRules};

use super::calico::CalicoFix;
use crate::{
    error::Result,
    host::{Change, File, Host},
    report::list,
    ssh::Script,
};

const FSTAB: &str = "/etc/fstab";
const FSTAB_COPY: &str = "/etc/fstab.before-quorate";

/// The limit is long because `swapoff` is slow, and so is ufw with hundreds of rules.
const TIME_LIMIT: Duration = Duration::from_secs(900);

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fix {
    Swap(Swap),
    OpenPorts(FirewallRules),
    /// Enables and starts the systemd unit with this name.
    StartTimeService(String),
    Calico(CalicoFix),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Swap {
    pub is_on: bool,
    /// The new text of /etc/fstab, with its swap lines commented out. It is `None` if the file is to stay as it is.
    pub fstab: Option<String>,
    /// The systemd units that would also turn swap on at boot.
    pub units: BTreeSet<String>,
}

impl Fix {
    pub async fn apply(&self, host: &Host) -> Result<()> {
        match self {
            Self::Swap(Swap { is_on, fstab, units }) => {
                let copy = if fstab.is_some() { FSTAB_COPY } else { "" };
                run(host, Script::new("turn swap off", include_str!("swap.sh")).arg(is_on).arg(copy).args(units))
                    .await?;
                if let Some(fstab) = fstab {
                    write(host, FSTAB, fstab.clone()).await?;
                }
                run(host, Script::new("reload systemd", "systemctl daemon-reload")).await
            }
            Self::OpenPorts(firewall_rules) => run(host, firewall_rules.script()).await,
            Self::StartTimeService(unit) => {
                run(host, Script::new("start the time service", r#"systemctl --quiet enable --now -- "$1""#).arg(unit))
                    .await
            }
            Self::Calico(fix) => fix.apply(host).await,
        }
    }
}

/// Runs the script of a fix, with the time limit for fixes.
pub(super) async fn run(host: &Host, script: Script) -> Result<()> {
    host.run(script.timeout(TIME_LIMIT)).await.map(drop)
}

/// Writes a file that every user of the host may read.
pub(super) async fn write(host: &Host, path: &str, text: String) -> Result<()> {
    let mut change = Change::default();
    change.file(File::public(path, text));
    host.change(change, |_, _| {}).await
}

impl fmt::Display for Fix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Swap(Swap { fstab, units, .. }) => {
                write!(
                    f,
                    "turn swap off for good: mask {}",
                    list(units.iter().map(String::as_str).chain(["swap.target"]))
                )?;
                fstab.iter().try_for_each(|_| write!(f, ", and comment it out of {FSTAB}, keeping {FSTAB_COPY}"))
            }
            Self::OpenPorts(firewall_rules) => firewall_rules.fmt(f),
            Self::StartTimeService(unit) => write!(f, "enable and start {unit}"),
            Self::Calico(fix) => fix.fmt(f),
        }
    }
}
