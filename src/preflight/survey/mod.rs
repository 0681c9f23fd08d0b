//! Gathers facts about each host in one round trip, and keeps them as named sections of text for the checks to read.

mod figures;
mod offset;
mod sockets;
mod storage;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

pub use figures::{Figures, SwapState};
use futures::{
    StreamExt,
    future::{join_all, try_join_all},
    stream,
};
pub use offset::Offset;
pub use sockets::Socket;
pub use storage::SYNC_LIMIT;

use super::{Evidence, KubernetesSource, SurveyedHost, UnreachableHost, calico, flows, kubernetes};
use crate::{
    error::Result,
    host::{Fleet, Host},
    inventory::{Cluster, Role},
    ssh::Script,
};

/// A clock is read again if the measurement error is above this many seconds.
const MAX_CLOCK_ERROR: f64 = 0.15;
/// How many times a poor measurement is repeated. Load can only make a measurement worse, so the best one is kept.
const MAX_REPEATS: usize = 2;
/// Measurements are repeated after all surveys, on this many hosts at once, so that quorate's own work does not distort
/// them.
const REPEATS_AT_ONCE: usize = 32;
/// How many times to check whether the listeners of another preflight have ended, and the pause before each check.
const PROBE_WAIT: (usize, Duration) = (25, Duration::from_millis(200));

#[derive(Debug, Clone, Default)]
pub struct Survey {
    /// The text of each section. The key is a word such as `sockets`, or the path of a file.
    sections: BTreeMap<String, String>,
}

impl Survey {
    /// Adds the sections that a script printed. A section replaces an earlier section of the same name.
    pub fn read(&mut self, output: &str) {
        for (name, text) in output.split("\n==> ").filter_map(|section| section.split_once(" <==\n")) {
            self.sections.insert(name.into(), text.into());
        }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.sections.get(name).map(String::as_str)
    }

    pub fn text(&self, name: &str) -> &str {
        self.get(name).unwrap_or_default()
    }

    pub fn lines<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        self.text(name).lines().map(str::trim).filter(|line| !line.is_empty())
    }

    /// Returns whether the section `name` has a line that equals `entry`.
    pub fn lists(&self, name: &str, entry: &str) -> bool {
        self.lines(name).any(|line| line == entry)
    }

    pub fn sections(&self) -> impl Iterator<Item = (&str, &str)> {
        self.sections.iter().map(|(name, text)| (name.as_str(), text.as_str()))
    }

    pub fn lacks(&self, tool: &str) -> bool {
        self.lists("missing", tool)
    }

    pub fn runs(&self, service: &str) -> bool {
        self.lists("running", &format!("{service}.service"))
    }

    pub fn boot_id(&self) -> Option<&str> {
        self.lines("/proc/sys/kernel/random/boot_id").next()
    }

    #[cfg(test)]
    pub fn of(sections: &[(&str, &str)]) -> Self {
        Self { sections: sections.iter().map(|(name, text)| (name.to_string(), text.to_string())).collect() }
    }
}

/// A script that gathers facts, with its arguments. It runs on a host, or on this machine for `--local`.
pub struct SurveyScript {
    pub name: &'static str,
    pub text: &'static str,
    pub arguments: Vec<String>,
}

impl SurveyScript {
    pub fn all(cluster: &Cluster, source: Option<&KubernetesSource>, host: &SurveyedHost) -> Vec<Self> {
        let time = Self { name: "query the time service", text: include_str!("time.sh"), arguments: vec![] };
        let mut scripts = vec![Self::general(cluster, host)];
        if host.is_selected {
            scripts.push(time);
            scripts.extend(host.has(Role::Etcd).then(|| Self::member(cluster, host)));
            scripts.extend((host.runs_calico || host.runs_kubernetes).then(|| calico::survey_script(cluster, host)));
            scripts.extend(host.runs_calico.then(|| calico::libraries::survey_script(cluster)).flatten());
            scripts.extend(
                source.filter(|_| host.runs_kubernetes).map(|source| kubernetes::survey_script(cluster, source, host)),
            );
        }
        scripts
    }

    fn general(cluster: &Cluster, host: &SurveyedHost) -> Self {
        let own = host.needs.binds.iter().chain(host.needs.flows.iter().map(|(_, port)| port)).map(|port| port.number);
        let ports = own.chain(cluster.preflight.flows.iter().map(|flow| flow.port)).chain([cluster.etcd.peer_port]);
        let filter = ports.map(|port| format!("sport = :{port}")).collect::<BTreeSet<_>>();
        let filter = Vec::from_iter(filter).join(" or ");
        let tools = host.needs.tools.iter().cloned().chain(flows::TOOLS.map(String::from));
        let arguments = [filter].into_iter().chain(tools).collect();
        Self { name: "survey the host", text: include_str!("host.sh"), arguments }
    }

    /// The scripts run as one, which saves a round trip.
    fn member(cluster: &Cluster, host: &SurveyedHost) -> Self {
        let name = host.advertise().filter(|address| address.ip().is_none()).map(ToString::to_string);
        let arguments = vec![cluster.etcd.data_dir.clone(), name.unwrap_or_default()];
        Self {
            name: "test the disk",
            text: concat!(
                include_str!("member.sh"),
                "section closed-parent\n",
                include_str!("../../etcd/closed_parent.sh"),
                include_str!("storage.sh")
            ),
            arguments,
        }
    }

    fn storage(cluster: &Cluster) -> Self {
        let arguments = vec![cluster.etcd.data_dir.clone()];
        Self { name: "test the disk", text: include_str!("storage.sh"), arguments }
    }

    async fn run(self, remote: &Host) -> Result<String> {
        remote.run(Script::new(self.name, self.text).args(self.arguments)).await
    }
}

/// Surveys every host at once. A host whose survey fails is moved to `evidence.unreachable`.
pub async fn survey_all(fleet: &Fleet, evidence: &mut Evidence<'_>) {
    let (cluster, source) = (evidence.cluster, evidence.kubernetes.clone());
    let surveys = std::mem::take(&mut evidence.hosts).into_iter().map(async |mut host| {
        let outcome = survey_host(fleet, cluster, source.as_ref(), &mut host).await;
        (host, outcome)
    });
    let repeats = join_all(surveys).await.into_iter().map(async |(mut host, outcome)| {
        let outcome = if outcome.is_ok() { measure_again(fleet, cluster, &mut host).await } else { outcome };
        (host, outcome)
    });
    for (host, outcome) in stream::iter(repeats).buffered(REPEATS_AT_ONCE).collect::<Vec<_>>().await {
        match outcome {
            Ok(()) => evidence.hosts.push(host),
            Err(error) => {
                let SurveyedHost { name, roles, is_selected, .. } = host;
                evidence.unreachable.insert(name, UnreachableHost { roles, is_selected, error });
            }
        }
    }
}

async fn survey_host(
    fleet: &Fleet,
    cluster: &Cluster,
    source: Option<&KubernetesSource>,
    host: &mut SurveyedHost<'_>,
) -> Result<()> {
    let remote = fleet.host(host.name)?;
    let outputs = try_join_all(SurveyScript::all(cluster, source, host).into_iter().map(|script| script.run(remote)));
    let (offset, outputs) = futures::join!(Offset::measure(remote), outputs);
    outputs?.iter().for_each(|output| host.survey.read(output));
    host.offset = offset;

    let (polls, pause) = PROBE_WAIT;
    for _ in 0..polls {
        if !host.survey.sockets().iter().flatten().any(Socket::is_probe) {
            break;
        }
        tokio::time::sleep(pause).await;
        host.survey.read(&SurveyScript::general(cluster, host).run(remote).await?);
    }
    host.figures = Figures::from_proc(&host.survey);
    Ok(())
}

/// Measures the clock and the disk again if their first measurements were poor.
async fn measure_again(fleet: &Fleet, cluster: &Cluster, host: &mut SurveyedHost<'_>) -> Result<()> {
    let remote = fleet.host(host.name)?;
    for _ in 0..MAX_REPEATS {
        if host.offset.is_some_and(|offset| offset.error() > MAX_CLOCK_ERROR) {
            let both = host.offset.into_iter().chain(Offset::measure(remote).await);
            host.offset = both.min_by(|a, b| a.error().total_cmp(&b.error()));
        }
        if let Some(slow) = host.survey.sync_time().filter(|time| *time > SYNC_LIMIT) {
            let mut again = host.survey.clone();
            again.read(&SurveyScript::storage(cluster).run(remote).await?);
            if again.sync_time().is_some_and(|time| time < slow) {
                host.survey = again;
            }
        }
    }
    Ok(())
}
