//! Performs the steps of an adoption.

use std::time::Duration;

use async_trait::async_trait;

use super::AdoptionStep;
use crate::{
    apply::{Apply, Perform, gate, leader::retry_on_leader},
    error::{Error, ErrorId, Result},
    etcd::{Api, layout},
    gate::Risk,
    host::{Change, File, HostName},
    members::{self, MemberStep, OldFiles, Update},
    observe::{Installation, Observed},
    pki::{CaId, TrustDomain},
    plan::Action,
    ssh::Script,
};

/// This is longer than the time that systemd gives a unit to stop.
const PUT_BACK_TIME_LIMIT: Duration = Duration::from_secs(120);

#[async_trait(?Send)]
impl Perform for AdoptionStep {
    async fn prepare(&self, apply: &Apply<'_>) -> Result<()> {
        let Self::Convert { host, update, outage } = self.clone() else { return Ok(()) };
        MemberStep::Restart { host, update: *update, outage }.prepare(apply).await
    }

    async fn perform(&self, apply: &Apply<'_>) -> Result<()> {
        let mut change = Change::default();
        match self {
            Self::TakeClientCa { from, .. } => {
                let signer = apply.observer.credentials(from).and_then(|own| own.client.signer);
                apply.observer.keyring.import(TrustDomain::Client, &signer.ok_or_else(|| has_changed(from))?)
            }
            Self::TrustOldPeerCas(cas) => trust_old_peer_cas(apply, cas),
            Self::Record { host, adoption } => {
                change.file(adoption.file()?);
                apply.send(host, change).await
            }
            Self::Convert { host, update, .. } => convert(apply, host, update, self.risk()).await,
            Self::PutBack { host, .. } => put_back(apply, host).await,
            Self::SetPeerUrl { host, id, to, .. } => {
                let is_listed = |observed: &Observed, _| observed.member_at(to).is_some_and(|it| it.id == Some(*id));
                let request = async |api: &Api, _: &Observed| api.update_peer_url(*id, to).await;
                retry_on_leader(apply, Some(host), self.risk(), is_listed, request).await
            }
            Self::Finish { host } => {
                change.remove(layout::ADOPTION);
                apply.send(host, change).await
            }
        }
    }
}

fn has_changed(host: &HostName) -> Error {
    Error::failed(ErrorId::Outdated, format!("the etcd on {host} has changed since the plan was made"))
        .help("run `quorate adopt` again")
}

fn trust_old_peer_cas(apply: &Apply<'_>, cas: &[CaId]) -> Result<()> {
    let observer = apply.observer;
    let mut trusted = observer.keyring.trusted(TrustDomain::Peer)?;
    for own in observer.last().hosts.keys().filter_map(|host| observer.credentials(host)) {
        for ca in own.peer.trusted {
            if cas.contains(&CaId::from(&ca)) && !trusted.contains(&ca) {
                trusted.push(ca);
            }
        }
    }
    observer.keyring.trust(TrustDomain::Peer, &trusted)
}

async fn convert(apply: &Apply<'_>, host: &HostName, update: &Update, risk: Risk) -> Result<()> {
    let etcd = apply.machine(host)?.etcd;
    let (process, marker) = etcd.old_process().zip(update.marker.as_ref()).ok_or_else(|| has_changed(host))?;
    let (old_unit, mask) = (etcd.unit_name(), mask_of(&etcd));

    let (mut change, bin_dir) = (Change::default(), apply.observer.bin_dir(host));
    change.record_bin_dir(&bin_dir);
    change.user(layout::USER).folder(layout::FOLDER, "root", 0o755).folder(layout::PKI, "root", 0o755);
    // After a power cut, neither unit starts until one of them has all its files again.
    change.disable(old_unit).stop(old_unit).file(marker.file()?).sync();
    change.take_over_folder(&etcd.data_dir, layout::USER, 0o700);
    change.set_owner_and_mode(&format!("{}/", layout::data(&etcd.data_dir)), layout::USER, 0o700);
    for (from, to) in &process.programs_to_copy {
        change.copy_program(from, to);
    }
    if let Some(mask) = &mask {
        change.link("/dev/null", mask);
    }
    // The members that are not converted yet accept no other peer certificate.
    if let Some(old) = apply.observer.credentials(host).and_then(|own| own.peer.identity) {
        change.file(File::private(layout::key(TrustDomain::Peer), layout::USER, old.key.expose()));
        change.file(File::public(layout::cert(TrustDomain::Peer), old.cert));
    }
    let files = Update { marker: None, ..update.clone() };
    members::add_files_to_change(apply, &mut change, host, &files, OldFiles::Discard).await?;
    change.start_and_wait_briefly(layout::UNIT);

    let tools = ["etcdctl", "etcdutl"].map(|tool| bin_dir.join(tool));
    let tools = tools.iter().map(String::as_str).filter(|_| update.programs.is_some());
    let programs = process.programs_to_copy.iter().map(|(_, to)| to.as_str()).chain(tools);
    let mut replaced: Vec<&str> =
        [layout::UNIT_FILE, layout::CONFIG, layout::ENV].into_iter().chain(layout::pki_files()).collect();
    replaced.extend(mask.as_deref().into_iter().chain(programs).chain([layout::MARKER]));
    let keep = Script::new("keep the old files", include_str!("keep-old-files.sh")).arg(layout::BEFORE_ADOPTION);
    apply.observer.fleet.host(host)?.run(keep.args(replaced)).await?;
    // An upload can take minutes, so the gate is asked again after it.
    if update.programs.is_some() {
        apply.send(host, change.take_uploads()).await?;
        gate::admit(apply, &[risk]).await?;
    }
    members::change_and_await(apply, host, change).await
}

/// Returns the path at which an old unit of another name is masked, so that nothing starts a second etcd on the data.
fn mask_of(etcd: &Installation) -> Option<String> {
    Some(etcd.unit_name()).filter(|name| *name != layout::UNIT).map(|name| format!("/etc/systemd/system/{name}"))
}

async fn put_back(apply: &Apply<'_>, host: &HostName) -> Result<()> {
    let etcd = apply.machine(host)?.etcd;
    let adoption = etcd.adoption.as_ref().filter(|it| !it.is_converted).ok_or_else(|| has_changed(host))?;
    let copies = if etcd.is_conversion_begun { layout::BEFORE_ADOPTION } else { "" };
    let script = Script::new("put the old files back", include_str!("put-back.sh"))
        .args([copies, &adoption.old_unit])
        .arg(adoption.was_enabled)
        .args([&etcd.data_dir, &adoption.old_owner]);
    apply.observer.disconnect_etcd(host);
    let done = apply.observer.fleet.host(host)?.run(script.timeout(PUT_BACK_TIME_LIMIT)).await;
    apply.observer.mark_changed(host);
    done.map(drop)
}
