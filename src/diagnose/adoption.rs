//! An adoption that is half done, and what an adopted cluster keeps of its past.

use std::collections::{BTreeMap, BTreeSet};

use super::{Claim, Problem, ProblemId};
use crate::{
    etcd::{Installer, Url, layout},
    host::HostName,
    observe::{Installation, Observed, PASSWORD_VARIABLE},
    pki::TrustDomain,
    report::list,
};

pub fn problems(observed: &Observed) -> Vec<Problem> {
    if observed.inherited().is_none() {
        return Vec::new();
    }
    let etcds: Vec<(&HostName, &Installation)> =
        observed.members.iter().filter_map(|member| Some((&member.host, &observed.machine_of(member)?.etcd))).collect();
    let mut problems = Vec::from_iter(plain_http(&etcds));
    for (host, etcd) in etcds.iter().filter(|(_, etcd)| etcd.has_foreign_unit() && etcd.marker.is_some()) {
        let message = "another installer has replaced etcd.service, so the member will not work after its next start";
        let claim = Claim::warning(ProblemId::OldInstaller, Some(host), message, "run `quorate up`");
        problems.push(claim.with_evidence(format!(
            "{} does not name {}",
            etcd.unit.path.as_deref().unwrap_or(layout::UNIT),
            layout::CONFIG
        )));
    }
    let mut traces = BTreeMap::<Installer, BTreeMap<&str, BTreeSet<&HostName>>>::new();
    for (host, etcd) in &etcds {
        for (installer, path) in &etcd.other_installers {
            traces.entry(*installer).or_default().entry(path).or_default().insert(host);
        }
    }
    problems.extend(traces.into_iter().map(|(installer, paths)| {
        let (message, help) = danger_of(installer);
        let evidence = paths.into_iter().map(|(path, hosts)| format!("{path} is on {}", list(hosts)));
        Claim::warning(ProblemId::OldInstaller, None, message, help)
            .with_evidence(evidence.collect::<Vec<_>>().join("; "))
    }));
    problems
}

fn plain_http(etcds: &[(&HostName, &Installation)]) -> Option<Problem> {
    let urls = etcds.iter().filter_map(|(_, etcd)| etcd.settings()).flat_map(|settings| settings.plain_client_urls());
    let urls: BTreeSet<Url> = urls.collect();
    let message = "the members still serve plain HTTP, which is not encrypted and asks for no certificate";
    let help = "once every client uses TLS with a certificate, set etcd.plain_http to false, then run `quorate up`";
    (!urls.is_empty()).then(|| {
        Claim::warning(ProblemId::PlainHttp, None, message, help)
            .with_evidence(format!("etcd listens on {}", list(urls)))
    })
}

/// Returns what an installer can still do to a member, and how to stop that.
fn danger_of(installer: Installer) -> (&'static str, &'static str) {
    match installer {
        Installer::Kubespray => (
            "a run of kubespray would start the members with their old settings, and its reset.yml would delete their data",
            "set `etcd_cluster_setup: false` in kubespray's variables and never run its reset.yml on these hosts, \
             then move /etc/etcd.env away on each",
        ),
        Installer::Etcdadm => (
            "`etcdadm reset` on a member would remove it from the cluster and delete its data",
            "delete the etcdadm program from these hosts, then move /etc/etcd/etcd.env away on each",
        ),
        Installer::Package => (
            "an upgrade or a removal of the etcd package would stop the member, and a purge would delete its data",
            "on each of these hosts, remove the package without its scripts: \
             `rm /var/lib/dpkg/info/etcd-server.p* && apt-get purge etcd-server`, or `rpm -e --noscripts etcd`",
        ),
    }
}

/// Until an adoption is finished every other command is refused, so no problem may advise one. The warnings are left out,
/// because they would hold the old installer's files against quorate's.
pub fn revise(observed: &Observed, problems: &mut Vec<Problem>) {
    const HELP: &str = "run `quorate adopt`";
    if observed.adoption().is_none() && observed.unadopted().next().is_none() {
        return;
    }
    problems.retain(|problem| !problem.is_warning());
    let mut launches = observed.unadopted().filter_map(|(_, machine)| machine.etcd.old_launch());
    let password = match launches.any(|launch| !launch.uses_tls(TrustDomain::Client)) {
        true => format!(", with {PASSWORD_VARIABLE} set if auth is on"),
        false => String::new(),
    };
    for problem in problems.iter_mut().filter(|problem| ![ProblemId::Ssh, ProblemId::Sudo].contains(&problem.id)) {
        problem.help = format!("fix any cause that is named here, then {HELP}{password}");
    }
    let recorded = list(observed.our_machines().filter(|(_, it)| it.etcd.adoption.is_some()).map(|(host, _)| host));
    if !recorded.is_empty() {
        let claim = Claim::warning(ProblemId::Adopting, None, "the adoption of this cluster is not finished", HELP);
        problems.push(claim.with_evidence(format!("{} is still on {recorded}", layout::ADOPTION)));
    }
}
