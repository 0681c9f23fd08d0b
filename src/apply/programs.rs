//! Finds the programs that a step installs, and gets them onto the host.

use std::collections::{BTreeMap, btree_map::Entry};

use tokio::sync::SetOnce;

use super::Apply;
use crate::{
    artifact::Origin,
    error::{Error, ErrorId, Result},
    etcd::{Release, Version, layout},
    host::{BinDir, Change, HostName},
    inventory::Downloads,
    transfer::Wanted,
};

/// The programs of one version of etcd for one processor.
pub struct EtcdPrograms {
    version: Version,
    origins: BTreeMap<&'static str, Origin>,
}

impl EtcdPrograms {
    pub fn get(&self, name: &str) -> Option<&Origin> {
        self.origins.get(name)
    }

    pub fn require(&self, name: &str) -> Result<&Origin> {
        let missing =
            || Error::failed(ErrorId::EtcdSource, format!("the source of etcd {} holds no {name}", self.version));
        self.get(name).ok_or_else(missing)
    }

    /// Returns each of these programs that the release has, with its path on a host.
    pub fn places(&self, names: &[&str], bin_dir: &BinDir) -> Vec<(&Origin, String)> {
        names.iter().filter_map(|name| Some((self.get(name)?, bin_dir.join(name)))).collect()
    }
}

impl Apply<'_> {
    /// Returns etcd's programs for the host's processor. The controller fetches each release once in a run.
    pub async fn etcd_programs(&self, host: &HostName, version: Version) -> Result<EtcdPrograms> {
        let (cluster, arch) = (&self.observer.cluster, self.arch(host)?);
        let download = Release::download(&cluster.etcd.source, version, arch)?;
        if let Some(download) = download.filter(|_| cluster.downloads == Downloads::Hosts) {
            self.transfers.expect(host, [download.clone()]);
            let names = layout::PROGRAMS.into_iter().filter(|name| *name != "etcdutl" || version.has_etcdutl());
            let origins = names.map(|name| (name, Origin::Download(download.clone(), name))).collect();
            return Ok(EtcdPrograms { version, origins });
        }
        let mut releases = self.releases.lock().await;
        let release = match releases.entry((version, arch)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Release::obtain(&cluster.etcd.source, version, arch, self.report).await?),
        };
        let origin = |name| Some((name, Origin::File(release.program(name)?.into())));
        Ok(EtcdPrograms { version, origins: layout::PROGRAMS.into_iter().filter_map(origin).collect() })
    }

    /// See `Transfers::upload_ahead`. This downloads no release and makes no `bin_dir`, since the run may yet be refused.
    pub async fn upload_etcd_ahead(&self, host: &HostName, version: Version, may_send: &SetOnce<()>) -> Result<()> {
        let (cluster, facts) = (&self.observer.cluster, self.machine(host)?.facts);
        let download = Release::download(&cluster.etcd.source, version, self.arch(host)?)?;
        let is_at_hand = match download {
            Some(download) => cluster.downloads == Downloads::Controller && download.is_cached()?,
            None => true,
        };
        if !is_at_hand || !facts.has_bin_dir || self.transfers.is_port_probed() {
            return Ok(());
        }
        let release = self.etcd_programs(host, version).await?;
        let programs = release.places(&layout::PROGRAMS, &facts.bin_dir);
        self.transfers.upload_ahead(host, &wanted(&programs), may_send).await
    }

    /// Gets the programs onto the host now, and extends `change` to install each at the path beside its origin.
    pub async fn add_programs(
        &self,
        change: &mut Change,
        host: &HostName,
        programs: &[(&Origin, String)],
    ) -> Result<()> {
        self.add_programs_before(change, host, programs, &[]).await
    }

    /// Works like `add_programs`. The `later` programs are for a later step, and may be sent now if the host must wait.
    pub async fn add_programs_before(
        &self,
        change: &mut Change,
        host: &HostName,
        programs: &[(&Origin, String)],
        later: &[(&Origin, String)],
    ) -> Result<()> {
        let delivered = self.transfers.deliver(host, &wanted(programs), &wanted(later)).await?;
        change.record_bin_dir(&self.observer.bin_dir(host));
        for (from, (_, to)) in delivered.iter().zip(programs) {
            change.link_program(from, to);
        }
        Ok(())
    }
}

fn wanted<'a>(programs: &'a [(&Origin, String)]) -> Vec<Wanted<'a>> {
    programs.iter().map(|(origin, path)| (*origin, Some(path.as_str()))).collect()
}
