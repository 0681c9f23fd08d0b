//! The proofs that the hand-off works: a read from every member, a ready Felix, and a ping between workloads.

use std::{
    io::ErrorKind,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::future::join_all;

use crate::{
    apply::Apply,
    calico::{self, Client, Settings, Workload, layout},
    error::{Error, ErrorId, Result},
    etcd::{Api, Dial, Url, within},
    host::{Change, File, Host, HostName},
    pki::{self, Certificate, Identity},
    report::duration,
    secret::Secret,
    ssh::Script,
};

const ANSWER_TIME: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(300);
/// Felix restarts once or twice while the cluster's settings come into being. More is a crash loop.
const MOST_RESTARTS: u32 = 5;

impl Apply<'_> {
    pub(super) async fn verify_host(
        &self,
        name: &HostName,
        clients: &[Client],
        felix: bool,
        completes: bool,
    ) -> Result<()> {
        let host = self.observer.fleet.host(name)?;
        self.observer.touched_node(name);
        for client in clients {
            self.prove_reach(host, *client).await?;
        }
        if felix {
            self.await_felix(host).await?;
        }
        if completes { self.note_checked(name).await } else { Ok(()) }
    }

    async fn note_checked(&self, host: &HostName) -> Result<()> {
        let mut change = Change::default();
        change.file(File::public(layout::CHECKED, ""));
        self.change_node(host, change).await
    }

    /// With the very files that the host has, over connections that it makes.
    async fn prove_reach(&self, host: &Host, client: Client) -> Result<()> {
        let files = host.files([client.ca(), client.cert(), client.key()]).await?;
        let text = |path: &str| files.get(path).map_or("", |file| &file.content);
        let identity = Identity { cert: text(client.cert()).into(), key: Secret::new(text(client.key())) };
        let tls = Arc::new(pki::client_config(&identity, &Certificate::parse_all(text(client.ca())))?);
        let members = self.observer.peek(|last| last.members.clone());
        let reads = members.iter().filter(|member| member.serves()).filter_map(|voter| {
            let (to, port) = voter.client_url.as_ref().and_then(Url::address_and_port)?;
            let dial = Dial { from: host.session.clone(), to: to.clone(), port, name: to, tls: tls.clone() };
            Some(async move { (&voter.host, port, read_through(dial).await) })
        });
        let mut error = Error::failed(
            ErrorId::CalicoReach,
            format!("{} cannot read from every member as {}", host.name, client.name()),
        );
        let mut is_proven = true;
        for (member, port, read) in join_all(reads).await {
            match read {
                Ok(proven) => is_proven &= proven,
                Err(why) => error = error.detail(member, format!("{port}/tcp: {why}")),
            }
        }
        if !is_proven {
            self.report.warn(format!(
                "{}: its sshd forwards no connections, so its way to the members is not proven",
                host.name
            ));
        }
        if error.details.is_empty() { Ok(()) } else { Err(error.help("open that way, and run `quorate calico apply`")) }
    }

    async fn await_felix(&self, host: &Host) -> Result<()> {
        const READY: &str = r#"if timeout 10 "$1" -felix-ready >/dev/null 2>&1; then echo ready; fi"#;
        let (began, mut first_count) = (Instant::now(), None);
        loop {
            let ask = host.run(Script::new("ask Felix", READY).arg(layout::NODE));
            let (answer, unit) = futures::try_join!(ask, host.unit(layout::UNIT))?;
            if answer.trim() == "ready" && unit.is_running() {
                return Ok(());
            }
            let why = if unit.restarts.saturating_sub(*first_count.get_or_insert(unit.restarts)) >= MOST_RESTARTS {
                "keeps exiting".into()
            } else if began.elapsed() > self.patience {
                format!("is not ready after {}", duration(self.patience))
            } else {
                self.progress(Some(&host.name), "waiting for Felix");
                tokio::time::sleep(RETRY).await;
                continue;
            };
            return Err(felix_failure(host, &why).await);
        }
    }

    /// The workloads are removed however it ends.
    pub(super) async fn ping(&self, hosts: &[HostName], settings: &Settings) -> Result<()> {
        let workload = |name| Ok(Workload { host: self.observer.fleet.host(name)?, settings });
        let workloads = hosts.iter().map(workload).collect::<Result<Vec<_>>>()?;
        let pinged = self.ping_around(&workloads).await;
        let removed: Result<()> = join_all(workloads.iter().map(Workload::remove)).await.into_iter().collect();
        pinged.and(removed)?;
        join_all(hosts.iter().map(|host| self.note_checked(host))).await.into_iter().collect()
    }

    async fn ping_around(&self, workloads: &[Workload<'_>]) -> Result<()> {
        let Some((first, others)) = workloads.split_first() else { return Ok(()) };
        // The network's first workload makes its profile, and the plugin fails where two do so at once.
        let mut addresses = vec![first.start().await?];
        for address in join_all(others.iter().map(Workload::start)).await {
            addresses.push(address?);
        }
        let next = workloads.iter().zip(addresses).cycle().skip(1);
        let pings = workloads.iter().zip(next).map(async |(from, (to, address))| {
            let began = Instant::now();
            loop {
                match from.reaches(address).await? {
                    Some(true) => {}
                    None => {
                        self.report.warn(format!("{} has no ping, so its workload has tried no other", from.host.name))
                    }
                    Some(false) if began.elapsed() > self.patience => {
                        return Ok(Some((&from.host.name, format!("no answer from {address} on {}", to.host.name))));
                    }
                    Some(false) => {
                        tokio::time::sleep(RETRY).await;
                        continue;
                    }
                }
                return Ok(None);
            }
        });
        let silent = join_all(pings).await.into_iter().collect::<Result<Vec<_>>>()?;
        let error = Error::failed(
            ErrorId::CalicoCheck,
            format!("workloads do not reach each other within {}", duration(self.patience)),
        )
        .help("let 4789/udp through between these hosts, at the MTU of their links, and run `quorate calico apply`");
        let error = silent.into_iter().flatten().fold(error, |error, (host, seen)| error.detail(host, seen));
        if error.details.is_empty() { Ok(()) } else { Err(error) }
    }
}

/// False where the host forbids forwarding, and so nothing can be told.
async fn read_through(dial: Dial) -> Result<bool, String> {
    match tokio::time::timeout(ANSWER_TIME, dial.from.forward(&dial.to.to_string(), dial.port)).await {
        Ok(Ok(_)) => {}
        Ok(Err(error)) if error.kind() == ErrorKind::Unsupported => return Ok(false),
        Ok(Err(error)) => return Err(error.to_string()),
        Err(_) => return Err(format!("no answer in {}: a firewall drops it", duration(ANSWER_TIME))),
    }
    let read = async { Api::connect(dial).await?.values(calico::POOLS).await };
    within(2 * ANSWER_TIME, read).await.map(|_| true).map_err(|error| error.message)
}

async fn felix_failure(host: &Host, why: &str) -> Error {
    let journal = host.journal(layout::UNIT, 200).await.unwrap_or_default();
    let latest = |marks: &[&str]| journal.iter().rev().find(|line| marks.iter().any(|mark| line.text.contains(mark)));
    let cause = latest(&["[PANIC]", "[FATAL]", "[ERROR]"]).or(latest(&["[WARNING]"])).or(journal.last());
    let error = Error::failed(ErrorId::CalicoFailed, format!("Calico on {} {why}", host.name))
        .help("see `journalctl -u calico-node` there, and then run `quorate calico apply`");
    cause.into_iter().fold(error, |error, line| error.detail(&host.name, format!("{:.400}", line.text)))
}
