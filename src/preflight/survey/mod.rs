//! What a host says of itself: asked in one round trip, and kept as named sections of text for the checks to read.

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

use super::{Absent, Evidence, Site, calico, flows};
use crate::{
    error::Result,
    host::{Fleet, Host},
    inventory::{Cluster, Role},
    ssh::Script,
};

/// A clock is read again while the error of measuring is above this many seconds.
const CLOCK_ERROR: f64 = 0.15;
/// How often a doubtful measure is taken again. Load can only make one worse, so the best is the truest.
const RETAKES: usize = 2;
/// That is done after all surveys, and on so few hosts at once that our own work is not that load.
const RETAKES_AT_ONCE: usize = 32;
/// How long another preflight's listeners are given to end, and how often they are looked at meanwhile.
const PROBE_PATIENCE: (usize, Duration) = (25, Duration::from_millis(200));

#[derive(Debug, Clone, Default)]
pub struct Survey {
    /// By a word, or by the path of a file.
    sections: BTreeMap<String, String>,
}

impl Survey {
    /// Takes in what a script printed. A section replaces an earlier one of its name.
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

/// A script with its arguments, for a host or for this machine.
pub struct Question {
    pub name: &'static str,
    pub text: &'static str,
    pub arguments: Vec<String>,
}

impl Question {
    pub fn all(cluster: &Cluster, site: &Site) -> Vec<Self> {
        let time = Self { name: "ask its time service", text: include_str!("time.sh"), arguments: vec![] };
        let mut questions = vec![Self::host(cluster, site)];
        if site.judged {
            questions.push(time);
            questions.extend(site.has(Role::Etcd).then(|| Self::storage(cluster)));
            questions.extend(site.runs_calico.then(|| calico::survey_script(cluster, site)));
        }
        questions
    }

    fn host(cluster: &Cluster, site: &Site) -> Self {
        let own = site.needs.binds.iter().chain(site.needs.flows.iter().map(|(_, port)| port)).map(|port| port.number);
        let ports = own.chain(cluster.preflight.flows.iter().map(|flow| flow.port)).chain([cluster.etcd.peer_port]);
        let filter = ports.map(|port| format!("sport = :{port}")).collect::<BTreeSet<_>>();
        let filter = Vec::from_iter(filter).join(" or ");
        let tools = site.needs.tools.iter().cloned().chain(flows::TOOLS.map(String::from));
        let arguments = [filter].into_iter().chain(tools).collect();
        Self { name: "survey the host", text: include_str!("host.sh"), arguments }
    }

    fn storage(cluster: &Cluster) -> Self {
        let arguments = vec![cluster.etcd.data_dir.clone()];
        Self { name: "try its disk", text: include_str!("storage.sh"), arguments }
    }

    async fn ask(self, host: &Host) -> Result<String> {
        host.run(Script::new(self.name, self.text).args(self.arguments)).await
    }
}

/// Surveys every host at once. One that drops out meanwhile joins the absent.
pub async fn take(fleet: &Fleet, evidence: &mut Evidence<'_>) {
    let cluster = evidence.cluster;
    let surveys = std::mem::take(&mut evidence.sites).into_iter().map(async |mut site| {
        let outcome = take_one(fleet, cluster, &mut site).await;
        (site, outcome)
    });
    let retakes = join_all(surveys).await.into_iter().map(async |(mut site, outcome)| {
        let outcome = if outcome.is_ok() { retake(fleet, cluster, &mut site).await } else { outcome };
        (site, outcome)
    });
    for (site, outcome) in stream::iter(retakes).buffered(RETAKES_AT_ONCE).collect::<Vec<_>>().await {
        match outcome {
            Ok(()) => evidence.sites.push(site),
            Err(error) => {
                evidence.absent.insert(site.name, Absent { roles: site.roles, judged: site.judged, error });
            }
        }
    }
}

async fn take_one(fleet: &Fleet, cluster: &Cluster, site: &mut Site<'_>) -> Result<()> {
    let host = fleet.host(site.name)?;
    let answers = try_join_all(Question::all(cluster, site).into_iter().map(|question| question.ask(host)));
    let (offset, answers) = futures::join!(Offset::measure(host), answers);
    answers?.iter().for_each(|answer| site.survey.read(answer));
    site.offset = offset;

    let (looks, pause) = PROBE_PATIENCE;
    for _ in 0..looks {
        if !site.survey.sockets().iter().flatten().any(Socket::is_probe) {
            break;
        }
        tokio::time::sleep(pause).await;
        site.survey.read(&Question::host(cluster, site).ask(host).await?);
    }
    site.figures = Figures::from_proc(&site.survey);
    Ok(())
}

async fn retake(fleet: &Fleet, cluster: &Cluster, site: &mut Site<'_>) -> Result<()> {
    let host = fleet.host(site.name)?;
    for _ in 0..RETAKES {
        if site.offset.is_some_and(|offset| offset.error() > CLOCK_ERROR) {
            let both = site.offset.into_iter().chain(Offset::measure(host).await);
            site.offset = both.min_by(|a, b| a.error().total_cmp(&b.error()));
        }
        if let Some(slow) = site.survey.sync_time().filter(|time| *time > SYNC_LIMIT) {
            let mut again = site.survey.clone();
            again.read(&Question::storage(cluster).ask(host).await?);
            if again.sync_time().is_some_and(|time| time < slow) {
                site.survey = again;
            }
        }
    }
    Ok(())
}
