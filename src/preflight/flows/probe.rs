//! Probes all flows at once, in three round trips: start the listeners, send, and collect what has arrived. On a far host
//! whose flows are all open, the last two are one.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::SocketAddr,
    time::Duration,
};

use futures::{FutureExt, future::join_all};

use super::{Flow, Outcome, received::Received};
use crate::{
    error::Result,
    host::{Address, Fleet, HostName},
    inventory::Protocol,
    preflight::{Evidence, checks::address, survey::Survey},
    random,
    ssh::Script,
};

/// The number of bytes that follow the token between members. It is more than a jumbo frame holds, and no more than TCP
/// sends without waiting for an acknowledgement.
pub const PADDING: usize = 10_000;

/// The limits of one attempt. They count polls and not seconds, so that a busy host gets more time.
struct Attempt {
    pause: Duration,
    /// How many times the source checks whether it has connected. The checks are 50 ms apart.
    connect_polls: u32,
    /// How many times the destination checks whether the tokens have arrived.
    token_polls: u32,
}

/// The second attempt repeats the flows that did not pass the first. It is long enough for TCP to resend a lost SYN.
const ATTEMPTS: [Attempt; 2] = [
    Attempt { pause: Duration::ZERO, connect_polls: 7, token_polls: 2 },
    Attempt { pause: Duration::from_millis(200), connect_polls: 27, token_polls: 8 },
];

/// The exit status of a sender that was killed because its time was up.
const TIMED_OUT: &str = "137";

/// Each flow, with the token that is sent over it.
type FlowsWithTokens = Vec<(String, Flow)>;

struct Probe<'a> {
    fleet: &'a Fleet,
    evidence: &'a Evidence<'a>,
    /// The process group of the listeners that run on each host.
    groups: BTreeMap<HostName, u32>,
}

pub async fn probe(fleet: &Fleet, evidence: &Evidence<'_>, flows: Vec<Flow>) -> Result<Vec<Flow>> {
    let nonce = random::hex::<6>()?;
    let mut flows: FlowsWithTokens =
        flows.into_iter().enumerate().map(|(n, flow)| (format!("{nonce}-{n}."), flow)).collect();
    let mut probe = Probe { fleet, evidence, groups: BTreeMap::new() };
    for attempt in &ATTEMPTS {
        let mut pending: Vec<_> = flows.iter_mut().filter(|(_, flow)| needs_attempt(flow)).collect();
        if !pending.is_empty() {
            tokio::time::sleep(attempt.pause).await;
            probe.listen(&nonce, &mut pending).await;
            let early = probe.collect_early(&pending);
            let ((), logs) = futures::join!(probe.send(attempt, &mut pending), early);
            probe.collect(attempt, &mut pending, &logs).await;
        }
    }
    join_all(flows.iter_mut().map(|(_, flow)| probe.resolve(flow))).await;
    Ok(flows.into_iter().map(|(_, flow)| flow).collect())
}

fn needs_attempt(flow: &Flow) -> bool {
    !matches!(flow.outcome, Outcome::Open | Outcome::Skipped(_)) || flow.large_packets_arrive == Some(false)
}

type Batch<'a> = Vec<&'a mut (String, Flow)>;

/// Groups the flows that still need an attempt by their source or their destination, whichever `host` returns.
fn batches<'a>(
    flows: impl IntoIterator<Item = &'a mut (String, Flow)>,
    host: fn(&Flow) -> &HostName,
) -> BTreeMap<HostName, Batch<'a>> {
    let mut batches = BTreeMap::<_, Batch>::new();
    for entry in flows.into_iter().filter(|(_, flow)| needs_attempt(flow)) {
        batches.entry(host(&entry.1).clone()).or_default().push(entry);
    }
    batches
}

/// Makes the script that reads a host's log, once the `awaited` tokens are in it or the `polls` are used up.
fn collect_script<'a>(
    group: Option<&u32>,
    flows: impl Iterator<Item = &'a (String, Flow)> + Clone,
    polls: u32,
    is_awaited: impl Fn(&Flow) -> bool,
) -> Script {
    let port = flows.clone().find(|(_, flow)| flow.is_peer).map(|(_, flow)| flow.port.number.to_string());
    Script::new("read the listeners' log", include_str!("collect.sh"))
        .args([group.map(u32::to_string).unwrap_or_default(), port.unwrap_or_default()])
        .arg(polls)
        .args(flows.filter(|(_, flow)| !flow.has_listener && is_awaited(flow)).map(|(token, _)| token))
}

impl<'a> Probe<'a> {
    /// Runs a script on `host`. If the script fails, every flow of the batch is marked as skipped.
    async fn run(&self, host: &HostName, script: Script, batch: &mut Batch<'_>) -> Option<String> {
        let output = async { self.fleet.host(host)?.run(script).await }.await;
        if let Err(error) = &output {
            for (_, flow) in batch {
                (flow.outcome, flow.large_packets_arrive) = (Outcome::Skipped(error.headline()), None);
            }
        }
        output.ok()
    }

    async fn listen(&mut self, nonce: &str, flows: &mut Batch<'_>) {
        let flows = flows.iter_mut().map(|entry| &mut **entry);
        let without_listener = batches(flows.filter(|(_, flow)| !flow.has_listener), |flow| &flow.to);
        let starts = without_listener.into_iter().map(async |(host, mut batch)| {
            let ip = self.evidence.host(&host)?.ip()?;
            let ports: BTreeSet<_> = batch.iter().map(|(_, flow)| flow.port).collect();
            let script = Script::new("start a listener", include_str!("listen.sh")).arg(nonce);
            let script = ports
                .iter()
                .fold(script, |script, port| script.arg(port.protocol).arg(SocketAddr::new(ip, port.number)));
            let group = self.run(&host, script, &mut batch).await?.trim().parse().ok().filter(|group| *group > 1)?;
            Some((host, group))
        });
        self.groups = join_all(starts).await.into_iter().flatten().collect();
    }

    async fn send(&self, attempt: &Attempt, flows: &mut Batch<'_>) {
        let sources = batches(flows.iter_mut().map(|entry| &mut **entry), |flow| &flow.from);
        let sends = sources.into_iter().map(async |(host, mut batch)| {
            let mut script =
                Script::new("probe the flows", include_str!("send.sh")).arg(attempt.connect_polls).arg(PADDING);
            for (token, flow) in batch.iter().map(|entry| &**entry) {
                let content = match (flow.has_listener, flow.is_peer) {
                    (true, _) => "nothing",
                    (false, true) => "padded",
                    (false, false) => "token",
                };
                let address = self.evidence.host(&flow.to)?.advertise()?;
                script = script.arg(token).arg(content).arg(flow.port.protocol).arg(address).arg(flow.port.number);
            }
            let mut sent = Survey::default();
            sent.read(&self.run(&host, script, &mut batch).await?);
            let errors = sent.text("errors");
            let statuses: BTreeMap<&str, &str> =
                sent.lines("statuses").filter_map(|line| line.split_once(' ')).collect();
            for (token, flow) in batch {
                let status = statuses.get(token.as_str()).copied().unwrap_or_default();
                flow.outcome = outcome_at_source(flow, self.evidence.host(&flow.to)?.advertise()?, status, errors);
            }
            Some(())
        });
        join_all(sends).await;
    }

    /// Has each far host read its log right after its own sending. Returns the logs that had every token by then.
    fn collect_early(&self, flows: &Batch<'_>) -> impl Future<Output = BTreeMap<HostName, String>> + use<'a> {
        let reads = self.groups.iter().filter_map(|(name, group)| {
            let host = self.fleet.host(name).ok().filter(|host| host.session.is_far())?;
            let own = flows.iter().map(|entry| &**entry).filter(|(_, flow)| flow.to == *name && needs_attempt(flow));
            let script = collect_script(Some(group), own, 0, |_| true);
            Some(async move { Some((host.name.clone(), host.run(script).await.ok()?)) })
        });
        join_all(reads).map(|logs| logs.into_iter().flatten().collect())
    }

    /// Reads what the listeners have heard, and stops them, on each host whose log is not among the `early` ones.
    async fn collect(&self, attempt: &Attempt, flows: &mut Batch<'_>, early: &BTreeMap<HostName, String>) {
        let mut destinations: BTreeMap<_, _> = self.groups.keys().map(|host| (host.clone(), Batch::new())).collect();
        for entry in flows.iter_mut().filter(|(_, flow)| flow.is_peer || !flow.has_listener) {
            if !matches!(entry.1.outcome, Outcome::Skipped(_)) {
                destinations.entry(entry.1.to.clone()).or_default().push(entry);
            }
        }
        let collections = destinations.into_iter().map(async |(host, mut batch)| {
            let was_sent = |flow: &Flow| flow.outcome == Outcome::WrongHost || flow.port.protocol == Protocol::Udp;
            let received = match early.get(&host) {
                Some(log) => Received::parse(log),
                None => {
                    let own = batch.iter().map(|entry| &**entry);
                    let script = collect_script(self.groups.get(&host), own, attempt.token_polls, was_sent);
                    Received::parse(&self.run(&host, script, &mut batch).await?)
                }
            };
            batch.into_iter().for_each(|(token, flow)| self.record_arrival(&received, token, flow));
            Some(())
        });
        join_all(collections).await;
    }

    fn record_arrival(&self, received: &Received, token: &str, flow: &mut Flow) {
        if received.has(token) {
            flow.outcome = Outcome::Open;
            flow.source = received.source(token);
        }
        if flow.is_peer && flow.outcome == Outcome::Open {
            flow.large_packets_arrive = received.bytes_after(token).map(|bytes| bytes >= PADDING);
            let from = self.evidence.host(&flow.from);
            flow.round_trip = received
                .round_trip(|ip| flow.source == Some(ip) || from.is_some_and(|from| from.machine.facts.has(ip)));
        }
    }

    /// Resolves the names in the source's certificate on the destination. etcd also accepts a peer whose source address
    /// is one that such a name resolves to.
    async fn resolve(&self, flow: &mut Flow) {
        const RESOLVE: &str = r#"for name; do timeout 2 getent ahosts "$name" || :; done"#;
        let (Some(from), Some(source), true) = (self.evidence.host(&flow.from), flow.source, flow.is_peer) else {
            return;
        };
        let certificate_addresses = address::certificate_addresses(self.evidence, from);
        let names: Vec<&Address> = certificate_addresses.iter().filter(|address| address.ip().is_none()).collect();
        if let (false, Ok(host)) =
            (names.is_empty() || certificate_addresses.contains(&source.into()), self.fleet.host(&flow.to))
        {
            let output = host.run(Script::new("resolve names", RESOLVE).args(names)).await.unwrap_or_default();
            flow.resolved = output.split_whitespace().filter_map(|word| word.parse().ok()).collect();
        }
    }
}

/// Returns the outcome as far as the source can tell from the output of `send.sh`. `record_arrival` changes the outcome
/// to `Open` if the destination has received the token.
fn outcome_at_source(flow: &Flow, address: &Address, status: &str, errors: &str) -> Outcome {
    let failed_to = |what| errors.contains(&format!("failed to {what} {address} port {}", flow.port.number));
    match status {
        "0" if flow.has_listener => Outcome::Open,
        "0" if flow.port.protocol == Protocol::Tcp => Outcome::WrongHost,
        "0" | TIMED_OUT => Outcome::Dropped,
        _ if failed_to("resolve name") => Outcome::Unresolved,
        _ if failed_to("connect to") => Outcome::Refused,
        _ => Outcome::Skipped(format!("logger on {} failed: {}", flow.from, errors.lines().next().unwrap_or(status))),
    }
}
