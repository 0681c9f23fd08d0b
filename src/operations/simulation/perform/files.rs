//! The changes to a member's files that several steps share.

use crate::{
    members::{Programs, TimerChange, Update},
    operations::simulation::world::{Certificate, Host, World},
    pki::PerTrustDomain,
};

/// With `keep`, the files that `update` replaces are kept for a rollback.
pub fn write(world: &mut World, host: usize, update: &Update, keep: bool) -> Option<()> {
    let Update { programs, marker, config, settings_differ, env, etcdctl, trust, leaves, timer, .. } = update;
    let (keys, host) = (&world.keys, &mut world.hosts[host]);
    // The certificates are signed on the controller, so nothing is sent if that fails.
    let mut certificates = Vec::new();
    for (domain, request) in leaves {
        let issuer = keys.signer.get(*domain).clone()?;
        certificates.push((*domain, Certificate { request: request.clone(), issuer }));
    }
    host.marker = marker.clone().or(host.marker.take());
    host.has_etcd_user |= update.fix_permissions;
    host.env = env.clone().or(host.env.take());
    if let Some(request) = etcdctl {
        host.etcdctl = Some(Certificate { request: request.clone(), issuer: keys.signer.client.clone()? });
    }
    match timer {
        Some(TimerChange::Install(timer)) => host.timer = Some(timer.clone()),
        Some(TimerChange::Remove) => host.timer = None,
        None => {}
    }
    let files = &mut host.files;
    if update.drop_previous {
        files.drop_previous();
    }
    match *programs {
        Some(Programs::All(version)) => {
            files.etcdctl.write(version, keep);
            files.etcd.write(version, keep);
        }
        Some(Programs::Server(version)) => {
            files.etcdctl.current = None;
            files.etcd.write(version, keep);
        }
        Some(Programs::Tools(version)) => files.etcdctl.write(version, keep),
        None => {}
    }
    if let Some(config) = config {
        files.config.write(config.clone(), keep);
        if *settings_differ {
            files.unit.write(config.settings.data_dir.clone(), keep);
        }
    }
    for &domain in trust {
        files.trusted.get_mut(domain).write(keys.trusted.get(domain).clone(), keep);
    }
    for (domain, certificate) in certificates {
        files.certificates.get_mut(domain).write(certificate, keep);
    }
    if update.enable {
        files.unit.current.as_ref()?;
        host.enabled = true;
    }
    Some(())
}

pub fn stop_and_set_data_aside(world: &mut World, host: usize) {
    world.stop(host);
    let host = &mut world.hosts[host];
    (host.enabled, host.may_start_empty) = (false, false);
    host.set_aside.extend(host.data.take());
    host.files.drop_previous();
}

pub fn retire(world: &mut World, host: usize) {
    stop_and_set_data_aside(world, host);
    let host = &mut world.hosts[host];
    (host.timer, host.files.trusted, host.files.certificates) =
        (None, PerTrustDomain::default(), PerTrustDomain::default());
    host.etcdctl = None;
    clear_restore_files(host);
}

pub fn clear_restore_files(host: &mut Host) {
    (host.staged, host.restoring) = (None, None);
}
