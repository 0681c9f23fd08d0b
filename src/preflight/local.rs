//! Runs the single-host checks on the machine that quorate runs on, without SSH, an inventory or root.

use std::{collections::BTreeSet, path::Path, process::Stdio};

use ipnet::IpNet;
use sysinfo::{Networks, System};

use super::{
    CheckId, Evidence, Finding, checks,
    survey::{Figures, SurveyScript},
};
use crate::{
    error::Result,
    etcd::{Marker, Version, layout},
    host::{Activity, Facts, Interface},
    inventory::{Cluster, Role},
    observe::{Installation, Machine, Observed},
};

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Checks this machine, which must be the only host of `cluster`.
pub async fn check(cluster: &Cluster) -> Result<Vec<Finding>> {
    let names: BTreeSet<_> = cluster.hosts.iter().map(|host| host.name.clone()).collect();
    let etcd = if cluster.hosts_with(Role::Etcd).count() > 0 { installation(cluster) } else { Installation::default() };
    let generation = etcd.generation().cloned();
    let machine = Machine { facts: facts(), etcd, ..Machine::default() };
    let hosts = names.iter().map(|name| (name.clone(), Ok(machine.clone()))).collect();
    let observed = Observed { hosts, generation, ..Observed::default() };
    let mut evidence = Evidence::new(cluster, &observed, Version::DEFAULT, &names)?;
    for host in &mut evidence.hosts {
        for script in SurveyScript::all(cluster, None, host) {
            host.survey.read(&run_script(script).await);
        }
        host.figures = Figures::of_this_machine(&host.survey);
    }
    let mut findings = checks::run_all(&evidence);
    findings.retain(|finding| applies_locally(finding.id));
    findings.iter_mut().for_each(|finding| finding.apply_ignores(&cluster.preflight.ignore));
    Ok(findings)
}

/// Returns false for the checks that need SSH, a second host or a release to install.
fn applies_locally(id: CheckId) -> bool {
    use CheckId::*;
    match id {
        Ssh | Sudo | Flow | Clock | Address | Mtu | Latency | Identity | BinDir | EtcdVersion | Download => false,
        Os | Tools | Swap | Port | TimeSync | Disk | Fsync | Resources | Existing => true,
        Kernel | PodCidr | NetworkManager | Forwarding => true,
        CalicoVersion | Libraries | Cgroups | Runtime | ResolvConf | Images | KubernetesVersion => false,
    }
}

/// Runs a survey script on this machine. If the script cannot run, its output is empty and the checks report a skip.
async fn run_script(script: SurveyScript) -> String {
    let mut shell = tokio::process::Command::new("/bin/sh");
    shell.args(["-uc", script.text, "quorate"]).args(script.arguments);
    let output = shell.env("PATH", PATH).env("LC_ALL", "C").stdin(Stdio::null()).output().await;
    output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default()
}

fn facts() -> Facts {
    let mut interfaces = Vec::new();
    for (name, network) in Networks::new_with_refreshed_list().iter().flatten() {
        let nets = network.ip_networks().iter().filter_map(|net| IpNet::new(net.addr, net.prefix).ok());
        interfaces.extend(nets.map(|net| Interface {
            name: name.to_string_lossy().into(),
            net,
            global: !net.addr().is_loopback(),
        }));
    }
    Facts { machine: System::cpu_arch(), interfaces, ..Facts::default() }
}

/// Looks for an installation of etcd on this machine, in ways that need no root.
fn installation(cluster: &Cluster) -> Installation {
    let marker = std::fs::read_to_string(layout::MARKER).ok().and_then(|text| Marker::parse(&text).ok());
    let mut etcd = Installation { marker, ..Installation::default() };
    etcd.unit.masked = std::fs::read_link(layout::UNIT_FILE).is_ok_and(|target| target == Path::new("/dev/null"));
    if Path::new(&format!("/run/systemd/units/invocation:{}", layout::UNIT)).is_symlink() {
        etcd.unit.activity = Activity::Ready;
    }
    let packaged = format!("/lib/systemd/system/{}", layout::UNIT);
    let data = layout::data(&cluster.etcd.data_dir);
    let traces = [layout::UNIT_FILE, &packaged, layout::CONFIG, &data];
    let traces: Vec<&str> = traces.into_iter().filter(|path| Path::new(path).exists()).collect();
    if etcd.marker.is_none() && !etcd.unit.masked && !traces.is_empty() {
        etcd.foreign = Some(crate::report::list(traces));
    }
    etcd
}
