//! Takes all that makes a host a node away again. An etcd member on the host keeps running.

use super::{LONG_WORK, read_marker};
use crate::{
    apply::Apply,
    error::Result,
    host::{Change, HostName},
    kubernetes::layout,
    ssh::Script,
};

pub async fn uninstall(apply: &Apply<'_>, name: &HostName, network_cleanup: &'static str) -> Result<()> {
    let marker = read_marker(apply, name).await?;
    let reset =
        Script::new("reset the node", include_str!("reset.sh")).arg(layout::CRI_SOCKET).arg(marker.owns_containerd);
    let host = apply.observer.fleet.host(name)?;
    host.run(reset.timeout(LONG_WORK)).await?;
    if let Err(error) = host.run(Script::new("remove what the pod network has left", network_cleanup)).await {
        apply.report.warn(format!("{}; a reboot removes its links and firewall rules", error.headline()));
    }

    let (mut change, bin_dir) = (Change::default(), apply.observer.bin_dir(name));
    let units = [layout::KUBELET, layout::PROXY_SOCKET, layout::PROXY];
    for unit in units.into_iter().chain(marker.owns_containerd.then_some(layout::CONTAINERD)) {
        change.disable(unit).stop(unit).remove(&layout::unit_file(unit));
    }
    let config = marker.owns_containerd.then_some(layout::CONTAINERD_CONFIG);
    let files = [layout::SYSCTLS].into_iter().chain(config).map(str::to_owned);
    let plugins = marker.cni_plugins.iter().map(|name| layout::cni_plugin(name));
    for path in files.chain(marker.programs().map(|program| bin_dir.join(program))).chain(plugins) {
        change.remove(&path).drop_previous(&path);
    }
    // The marker goes last: while it is there, another run knows that the rest is quorate's.
    change.reload_units().remove_tree(layout::FOLDER).forget_bin_dir();
    apply.send(name, change).await
}
