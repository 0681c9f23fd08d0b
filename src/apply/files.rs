//! Turns an update into files on a host.

use super::{Apply, backup::change_timer};
use crate::{
    error::{Error, ErrorId, Result},
    etcd::{self, Release, Version, layout},
    host::{Change, File, HostName},
    observe::Machine,
    pki::TrustDomain,
    plan::{Programs, Update},
    report::{Event, bytes},
};

impl Apply<'_> {
    pub(super) async fn write(&self, host: &HostName, update: &Update) -> Result<()> {
        let mut change = Change::default();
        self.stage(&mut change, host, update, false)?;
        self.send(host, change).await
    }

    pub(super) async fn send(&self, host: &HostName, change: Change) -> Result<()> {
        let (report, name) = (self.report.clone(), host.clone());
        let progress = move |sent, total| {
            if total > 1_000_000 {
                report.event(Some(name.as_str()), Event::Progressed, format!("{} of {}", bytes(sent), bytes(total)));
            }
        };
        let sent = self.observer.fleet.host(host)?.change(change, progress).await;
        self.observer.touched(host);
        sent
    }

    pub(super) fn machine(&self, host: &HostName) -> Result<Machine> {
        let missing = || Error::failed(ErrorId::Ssh, format!("{host} is not connected"));
        self.observer.peek(|last| last.hosts.get(host).cloned()).ok_or_else(missing)?
    }

    /// With `revertible`, what could break the member is kept until it has been seen to work without it.
    pub(super) fn stage(&self, change: &mut Change, host: &HostName, update: &Update, revertible: bool) -> Result<()> {
        let machine = self.machine(host)?;
        // First, so that whatever follows is known to be ours.
        if let Some(marker) = &update.marker {
            change.file(marker.file()?);
        }
        if update.access {
            let data_dir = update.config.as_ref().map_or(&machine.etcd.data_dir, |config| &config.settings.data_dir);
            set_access(change, data_dir);
        }
        if let Some(endpoints) = &update.endpoints {
            change.file(etcd::env_file(endpoints)?);
        }
        if let Some(timer) = &update.timer {
            change_timer(change, timer)?;
        }
        if update.drop_previous {
            drop_previous(change);
        }
        if revertible {
            change.keep_previous();
        }
        self.stage_programs(change, &machine, update)?;
        if let Some(config) = &update.config {
            change.file(config.file()?);
        }
        self.stage_certificates(change, host, update)?;
        if let Some(config) = update.config.as_ref().filter(|_| update.settings_differ) {
            change.file(config.settings.unit_file(machine.facts.arch())?);
            // systemd finds a unit that is new to it without being told.
            if machine.etcd.unit.path.is_some() {
                change.reload_units();
            }
        }
        if update.enable {
            change.enable(layout::UNIT);
        }
        Ok(())
    }

    /// One of those that `prepare` has got.
    pub(super) fn release_for(&self, machine: &Machine, version: Version) -> Result<&Release> {
        let release = machine.facts.arch().and_then(|arch| self.releases.get(&(version, arch)));
        release.ok_or_else(|| Error::failed(ErrorId::Os, format!("there is no etcd for {}", machine.facts.machine)))
    }

    /// A host counts as having etcd's version once it has etcd and etcdctl, so whichever comes later goes last.
    fn stage_programs(&self, change: &mut Change, machine: &Machine, update: &Update) -> Result<()> {
        let Some(programs) = update.programs else { return Ok(()) };
        let release = self.release_for(machine, programs.version())?;
        let [etcd, etcdctl, etcdutl] = layout::PROGRAMS;
        let paths: &[&str] = match programs {
            Programs::All(_) => &[etcdutl, etcdctl, etcd],
            Programs::Tools(_) => &[etcdutl, etcdctl],
            Programs::Server(_) => {
                change.remove(etcdctl);
                &[etcd]
            }
        };
        for to in paths {
            if let Some(from) = to.rsplit('/').next().and_then(|name| release.program(name)) {
                change.upload(from, to, "root", 0o755)?;
            }
        }
        if paths.contains(&etcd) {
            change.require_version(etcd, &programs.version().to_string());
        }
        Ok(())
    }

    fn stage_certificates(&self, change: &mut Change, host: &HostName, update: &Update) -> Result<()> {
        let (keyring, now) = (&self.observer.keyring, self.observer.peek(|last| last.now));
        for &domain in &update.trust {
            change.file(File::public(layout::ca(domain), keyring.bundle(domain)?));
        }
        let own = self.observer.credentials(host).unwrap_or_default();
        for (domain, request) in &update.leaves {
            let current = own.get(*domain).identity.as_ref();
            let issued = keyring.signer(*domain, now)?.renew(request, current, now)?;
            if current.is_none_or(|current| current.key.expose() != issued.key.expose()) {
                change.file(File::private(layout::key(*domain), layout::USER, issued.key.expose()));
            }
            change.file(File::public(layout::cert(*domain), issued.cert));
        }
        Ok(())
    }
}

fn set_access(change: &mut Change, data_dir: &str) {
    change.user(layout::USER).folder(layout::FOLDER, "root", 0o755).folder(layout::PKI, "root", 0o755);
    change.folder(data_dir, layout::USER, 0o700).own(&layout::data(data_dir), layout::USER, 0o700);
    change.own(layout::CONFIG, "root", 0o644);
    for domain in TrustDomain::BOTH {
        change.own(layout::key(domain), layout::USER, 0o600).own(layout::cert(domain), "root", 0o644).own(
            layout::ca(domain),
            "root",
            0o644,
        );
    }
}

pub(super) fn drop_previous(change: &mut Change) {
    for path in layout::revertible() {
        change.drop_previous(path);
    }
}
