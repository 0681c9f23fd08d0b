//! Puts the hand-off's files on a host, and takes them away again.

use std::collections::BTreeSet;

use crate::{
    apply::Apply,
    calico::{self, Marker, Part, layout, source},
    error::Result,
    host::{Change, File, HostName},
    pki::TrustDomain,
    plan::{Install, Start},
    ssh::Script,
};

impl Apply<'_> {
    pub(super) async fn install_calico(&self, install: &Install) -> Result<()> {
        let Install { host, settings, .. } = install;
        let mut change = Change::default();
        // First, so that whatever follows is known to be ours.
        change.file(install.marker.file()?);
        if install.unchecks {
            change.remove(layout::CHECKED);
        }
        if let Some(folder) = self.observer.cluster.calico.source.as_ref().filter(|_| install.programs) {
            for (from, to) in source::programs(folder)? {
                change.upload(&from, to, "root", 0o755)?;
                if to == layout::NODE {
                    change.require_version_by(to, "-v", &format!("v{}", settings.version));
                }
            }
            change.link(layout::CNI, layout::IPAM);
        }
        for part in &install.configs {
            for file in settings.configs(*part, host, install.ip)? {
                change.file(file);
            }
        }
        self.stage_client_certificates(&mut change, install).await?;
        if let Some(start) = install.start {
            change.reload_units().enable(layout::UNIT);
            if start == Start::Again {
                change.stop(layout::UNIT);
            }
            change.start(layout::UNIT);
        }
        self.change_node(host, change).await
    }

    async fn stage_client_certificates(&self, change: &mut Change, install: &Install) -> Result<()> {
        for client in &install.trust {
            change.file(File::public(client.ca(), self.observer.keyring.bundle(TrustDomain::Client)?));
        }
        for &client in &install.reissue {
            let files = self.observer.fleet.host(&install.host)?.files([client.cert(), client.key()]).await?;
            let current = files.get(client.cert()).zip(files.get(client.key()).filter(|key| key.is_roots_alone()));
            let issued = self.issue_client(client, current.map(|(cert, key)| (&*cert.content, &*key.content)))?;
            change.file(File::private(client.key(), "root", issued.key.expose()));
            change.file(File::public(client.cert(), issued.cert));
        }
        Ok(())
    }

    /// The marker goes last, so that a run that is cut short can be finished.
    pub(super) async fn uninstall_calico(
        &self,
        host: &HostName,
        parts: &BTreeSet<Part>,
        rest: Option<&Marker>,
        deregister: bool,
    ) -> Result<()> {
        let mut change = Change::default();
        if parts.contains(&Part::Node) {
            self.stop_felix(host, deregister).await?;
            for (_, program) in layout::PROGRAMS {
                change.remove(program);
            }
            change.remove(layout::IPAM);
        }
        for path in parts.iter().flat_map(|part| part.texts()) {
            change.remove(path);
        }
        if parts.contains(&Part::Node) {
            change.reload_units();
        }
        match rest {
            Some(marker) => change.file(marker.file()?),
            None => change.remove(layout::CHECKED).remove(layout::MARKER),
        };
        self.change_node(host, change).await?;
        let tidy = Script::new("remove Calico's empty folders", r#"rmdir -- "$@" 2>/dev/null || :"#);
        self.observer.fleet.host(host)?.run(tidy.args(layout::FOLDERS)).await.map(drop)
    }

    async fn stop_felix(&self, host: &HostName, deregister: bool) -> Result<()> {
        let mut change = Change::default();
        change.disable(layout::UNIT).stop(layout::UNIT);
        self.change_node(host, change).await?;
        let (machine, name) = (self.observer.fleet.host(host)?, calico::node_name(host));
        if deregister {
            const DELETE: &str =
                r#"[ ! -x "$1" ] || timeout 10 "$1" delete node "$2" --skip-not-exists --allow-version-mismatch"#;
            if let Err(error) =
                machine.run(Script::new("delete its node", DELETE).args([layout::CALICOCTL, &name])).await
            {
                self.report
                    .warn(format!("{}; free its addresses with `calicoctl delete node {name}`", error.headline()));
            }
        }
        machine.run(Script::new("clear Calico's network away", include_str!("clear.sh"))).await.map(drop)
    }

    pub(super) async fn change_node(&self, host: &HostName, change: Change) -> Result<()> {
        self.observer.touched_node(host);
        self.send(host, change).await
    }
}
