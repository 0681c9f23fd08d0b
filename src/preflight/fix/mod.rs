//! All that `--fix` does. Each fix can be repeated, so a run that is cut short is finished by the next.

mod firewall;

use std::{collections::BTreeSet, fmt, time::Duration};

pub use firewall::{Firewall, Opening};

use super::survey::sysctl_path;
use crate::{
    error::Result,
    host::{Change, File, Host},
    report::list,
    ssh::Script,
};

const FSTAB: &str = "/etc/fstab";
const FSTAB_COPY: &str = "/etc/fstab.before-quorate";
const UNMANAGED_FILE: &str = "/etc/NetworkManager/conf.d/quorate-calico.conf";

/// Reading swap back into memory is slow, and so is ufw with hundreds of rules.
const TIME_LIMIT: Duration = Duration::from_secs(900);

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fix {
    Swap(Swap),
    Open(Opening),
    /// Enables and starts this unit.
    StartTime(String),
    Modules(Vec<String>),
    Sysctl {
        key: String,
        value: String,
    },
    NetworkManager,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Swap {
    pub is_on: bool,
    /// With its swap commented out, if it has any.
    pub fstab: Option<String>,
    /// What else would turn it on at boot.
    pub units: BTreeSet<String>,
}

impl Fix {
    pub async fn apply(&self, host: &Host) -> Result<()> {
        let run = async |script: Script| host.run(script.timeout(TIME_LIMIT)).await.map(drop);
        let write = async |path: &str, text: String| {
            let mut change = Change::default();
            change.file(File::public(path, text));
            host.change(change, |_, _| {}).await
        };
        match self {
            Self::Swap(Swap { is_on, fstab, units }) => {
                let copy = if fstab.is_some() { FSTAB_COPY } else { "" };
                run(Script::new("turn swap off", include_str!("swap.sh")).arg(is_on).arg(copy).args(units)).await?;
                if let Some(fstab) = fstab {
                    write(FSTAB, fstab.clone()).await?;
                }
                run(Script::new("reload systemd", "systemctl daemon-reload")).await
            }
            Self::Open(opening) => run(opening.script()).await,
            Self::StartTime(unit) => {
                run(Script::new("start the time service", r#"systemctl --quiet enable --now -- "$1""#).arg(unit)).await
            }
            Self::Modules(modules) => {
                for module in modules {
                    write(&format!("/etc/modules-load.d/quorate-{module}.conf"), format!("{module}\n")).await?;
                }
                run(Script::new("load kernel modules", r#"modprobe --all -- "$@""#).args(modules)).await
            }
            Self::Sysctl { key, value } => {
                write(&format!("/etc/sysctl.d/99-zz-quorate-{key}.conf"), format!("{key} = {value}\n")).await?;
                run(Script::new("set a sysctl", r#"echo "$2" >"$1""#).arg(sysctl_path(key)).arg(value)).await
            }
            Self::NetworkManager => {
                let devices = ["cali*", "tunl*", "vxlan.calico", "vxlan-v6.calico", "wireguard.cali", "wg-v6.cali"];
                let devices = devices.map(|name| format!("interface-name:{name}")).join(";");
                // `+=` keeps what other files leave unmanaged, and a reload, unlike a restart, touches no connection.
                write(UNMANAGED_FILE, format!("[keyfile]\nunmanaged-devices+={devices}\n")).await?;
                run(Script::new("reload NetworkManager", "systemctl reload NetworkManager.service")).await
            }
        }
    }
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
            Self::Open(opening) => opening.fmt(f),
            Self::StartTime(unit) => write!(f, "enable and start {unit}"),
            Self::Modules(modules) => write!(f, "load {}, now and at boot", list(modules)),
            Self::Sysctl { key, value } => write!(f, "set {key} to {value}, now and at boot"),
            Self::NetworkManager => write!(f, "have NetworkManager leave Calico's devices alone, in {UNMANAGED_FILE}"),
        }
    }
}
