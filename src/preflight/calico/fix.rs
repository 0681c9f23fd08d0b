//! What `--fix` does for the checks `kernel`, `forwarding` and `network-manager`.

use std::fmt;

use super::sysctl_path;
use crate::{
    error::Result,
    host::Host,
    preflight::fix::{run, write},
    report::list,
    ssh::Script,
};

const UNMANAGED_FILE: &str = "/etc/NetworkManager/conf.d/quorate-calico.conf";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum CalicoFix {
    LoadModules(Vec<String>),
    SetSysctl { key: String, value: String },
    ConfigureNetworkManager,
    TrustPool(ipnet::IpNet),
}

impl CalicoFix {
    pub async fn apply(&self, host: &Host) -> Result<()> {
        match self {
            Self::LoadModules(modules) => {
                for module in modules {
                    write(host, &format!("/etc/modules-load.d/quorate-{module}.conf"), format!("{module}\n")).await?;
                }
                run(host, Script::new("load kernel modules", r#"modprobe --all -- "$@""#).args(modules)).await
            }
            Self::SetSysctl { key, value } => {
                write(host, &format!("/etc/sysctl.d/99-zz-quorate-{key}.conf"), format!("{key} = {value}\n")).await?;
                run(host, Script::new("set a sysctl", r#"echo "$2" >"$1""#).arg(sysctl_path(key)).arg(value)).await
            }
            Self::TrustPool(pool) => {
                const TRUST: &str = r#"firewall-cmd --permanent --zone=trusted --add-source="$1"; firewall-cmd --zone=trusted --add-source="$1""#;
                run(host, Script::new("trust the pods in firewalld", TRUST).arg(pool)).await
            }
            Self::ConfigureNetworkManager => {
                let devices = ["cali*", "tunl*", "vxlan.calico", "vxlan-v6.calico", "wireguard.cali", "wg-v6.cali"];
                let devices = devices.map(|name| format!("interface-name:{name}")).join(";");
                // `+=` keeps the devices that other files mark as unmanaged. A reload, unlike a restart, interrupts no
                // connection.
                write(host, UNMANAGED_FILE, format!("[keyfile]\nunmanaged-devices+={devices}\n")).await?;
                run(host, Script::new("reload NetworkManager", "systemctl reload NetworkManager.service")).await
            }
        }
    }
}

impl fmt::Display for CalicoFix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LoadModules(modules) => write!(f, "load {}, now and at boot", list(modules)),
            Self::TrustPool(pool) => write!(f, "make {pool} a source of firewalld's zone trusted"),
            Self::SetSysctl { key, value } => write!(f, "set {key} to {value}, now and at boot"),
            Self::ConfigureNetworkManager => {
                write!(f, "have NetworkManager leave Calico's devices alone, in {UNMANAGED_FILE}")
            }
        }
    }
}
