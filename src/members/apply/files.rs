//! Turns an update into files on a host.

use crate::{
    apply::Apply,
    error::Result,
    etcd::layout,
    host::{BinDir, Change, File, HostName},
    members::{Programs, TimerChange, Update},
    pki::{Certificate, TrustDomain},
};

/// What becomes of the files that an update replaces.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OldFiles {
    Discard,
    /// The files that could break the member are kept until it has been seen to work with the new ones.
    KeepForRollback,
}

pub(super) async fn write(apply: &Apply<'_>, host: &HostName, update: &Update) -> Result<()> {
    let mut change = Change::default();
    add_files_to_change(apply, &mut change, host, update, OldFiles::Discard).await?;
    send_update(apply, host, change, update).await
}

/// Makes the `change` that writes `update`. The tools follow an etcd that has just shown its version on that host, so the
/// next observation need not run that etcd again.
pub(super) async fn send_update(apply: &Apply<'_>, host: &HostName, change: Change, update: &Update) -> Result<()> {
    apply.send(host, change).await?;
    if let Some(Programs::Tools(version)) = update.programs {
        apply.observer.amend_last(|last| last.installation_mut(host).into_iter().for_each(|it| it.vouch_for(version)));
    }
    Ok(())
}

pub async fn add_files_to_change(
    apply: &Apply<'_>,
    change: &mut Change,
    host: &HostName,
    update: &Update,
    old_files: OldFiles,
) -> Result<()> {
    let machine = apply.machine(host)?;
    // The marker goes first, so that after a kill all that follows it is known to be quorate's.
    if let Some(marker) = &update.marker {
        change.file(marker.file()?);
    }
    if update.fix_permissions {
        fix_permissions(
            change,
            update.config.as_ref().map_or(&machine.etcd.data_dir, |config| &config.settings.data_dir),
        );
    }
    if let Some(request) = &update.etcdctl {
        let current = apply.observer.credentials(host).and_then(|own| own.client.etcdctl);
        let signer = apply.observer.keyring.signer(TrustDomain::Client, apply.now())?;
        let issued = signer.renew(request, current.as_ref(), apply.now())?;
        change.file(File::private(layout::ETCDCTL_KEY, "root", issued.key.expose()));
        change.file(File::public(layout::ETCDCTL_CERT, issued.cert));
    }
    if let Some(env) = &update.env {
        change.file(env.file()?);
    }
    if let Some(timer) = &update.timer {
        change_timer(change, timer)?;
    }
    if update.drop_previous {
        drop_previous_files(change, &machine.facts.bin_dir);
    }
    if old_files == OldFiles::KeepForRollback {
        change.keep_previous();
    }
    if let Some(programs) = update.programs {
        add_programs(apply, change, host, programs).await?;
    }
    if let Some(config) = &update.config {
        change.file(config.file()?);
    }
    add_certificates(apply, change, host, update)?;
    if let Some(config) = update.config.as_ref().filter(|_| update.settings_differ) {
        change.file(config.settings.unit_file(&machine.facts)?);
        // systemd finds a new unit by itself, and needs a reload only for one that it knows.
        if machine.etcd.unit.path.is_some() {
            change.reload_units();
        }
    }
    if update.enable && machine.etcd.unit.path.is_none() {
        change.enable_new(layout::UNIT);
        apply.reload_units_at_close(host);
    } else if update.enable {
        change.enable(layout::UNIT);
    }
    Ok(())
}

/// A host counts as having a version once it has both etcd and etcdctl, so the later of those two goes last.
async fn add_programs(apply: &Apply<'_>, change: &mut Change, host: &HostName, programs: Programs) -> Result<()> {
    let (release, bin_dir) = (apply.etcd_programs(host, programs.version()).await?, apply.observer.bin_dir(host));
    let (names, later): (&[&str], &[&str]) = match programs {
        Programs::All(_) => (&["etcdutl", "etcdctl", "etcd"], &[]),
        Programs::Tools(_) => (&["etcdutl", "etcdctl"], &[]),
        Programs::Server(_) => {
            change.remove(&bin_dir.join("etcdctl"));
            (&["etcd"], &["etcdutl", "etcdctl"])
        }
    };
    apply.add_programs_before(change, host, &release.places(names, &bin_dir), &release.places(later, &bin_dir)).await?;
    if names.contains(&"etcd") {
        let (etcd, sum) = (bin_dir.join("etcd"), apply.transfers.checksum(host, release.require("etcd")?).await?);
        change.require_version(&etcd, &programs.version().to_string());
        change.file(File::public(layout::ETCD_CHECKSUM, format!("{sum}  {etcd}\n")));
    }
    Ok(())
}

fn add_certificates(apply: &Apply<'_>, change: &mut Change, host: &HostName, update: &Update) -> Result<()> {
    let (keyring, now) = (&apply.observer.keyring, apply.now());
    for &domain in &update.trust {
        let further = domain.pick(apply.observer.cluster.further_cas(), Vec::new());
        let bundle = keyring.bundle(domain)? + &further.iter().map(Certificate::pem).collect::<String>();
        change.file(File::public(layout::ca(domain), bundle));
    }
    let own = apply.observer.credentials(host).unwrap_or_default();
    for &(domain, ref request) in &update.leaves {
        let current = own.get(domain).identity.as_ref();
        let issued = keyring.signer(domain, now)?.renew(request, current, now)?;
        if current.is_none_or(|current| current.key.expose() != issued.key.expose()) {
            change.file(File::private(layout::key(domain), layout::USER, issued.key.expose()));
        }
        change.file(File::public(layout::cert(domain), issued.cert));
    }
    Ok(())
}

fn fix_permissions(change: &mut Change, data_dir: &str) {
    change.user(layout::USER).folder(layout::FOLDER, "root", 0o755).folder(layout::PKI, "root", 0o755);
    change.folder(data_dir, layout::USER, 0o700).set_owner_and_mode(&layout::data(data_dir), layout::USER, 0o700);
    change.set_owner_and_mode(layout::CONFIG, "root", 0o644).set_owner_and_mode(layout::ETCDCTL_KEY, "root", 0o600);
    for domain in TrustDomain::BOTH {
        change.set_owner_and_mode(layout::key(domain), layout::USER, 0o600);
        change.set_owner_and_mode(layout::cert(domain), "root", 0o644).set_owner_and_mode(
            layout::ca(domain),
            "root",
            0o644,
        );
    }
}

/// The timer's script is written first and removed last, because the script marks the units as quorate's.
pub(super) fn change_timer(change: &mut Change, timer: &TimerChange) -> Result<()> {
    change.stop(layout::BACKUP_TIMER);
    match timer {
        TimerChange::Install(timer) => {
            for file in timer.files()? {
                change.file(file);
            }
            change.reload_units().enable(layout::BACKUP_TIMER).start(layout::BACKUP_TIMER);
        }
        TimerChange::Remove => {
            change.disable(layout::BACKUP_TIMER).stop(layout::BACKUP_SERVICE);
            for path in layout::BACKUP_FILES.iter().rev() {
                change.remove(path);
            }
            change.reload_units();
        }
    }
    Ok(())
}

/// Extends `change` to delete the files that were kept for a rollback.
pub(super) fn drop_previous_files(change: &mut Change, bin_dir: &BinDir) {
    for path in layout::revertible(bin_dir) {
        change.drop_previous(&path);
    }
}
