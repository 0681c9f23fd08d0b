//! Waits for members to come up, and for the cluster to reach a version.

use futures::future::{join, join_all};

use crate::{
    apply::{Apply, wait},
    background::with_background,
    diagnose::{Problem, ProblemId},
    error::{Error, ErrorId, Result},
    etcd::{Url, Version, layout},
    host::HostName,
    observe::{Member, Observed},
    ssh::Script,
};

/// Works like `await_members`, for members that start together. A new member loses its permit when it has joined. So each
/// host first waits a second or so for that, and the observation that is queued behind that wait is mostly the only one.
pub async fn await_all_members(apply: &Apply<'_>, peers: &[Url]) -> Result<()> {
    const WAIT: &str = r#"tries=0; while [ -e "$1" ] && [ $((tries += 1)) -le 60 ]; do sleep 0.02; done"#;
    let (cluster, fleet) = (&apply.observer.cluster, &apply.observer.fleet);
    let hosts = || fleet.connected().filter(|host| cluster.etcd_host(&host.name).is_some());
    let script = || Script::new("wait for etcd to join", WAIT).arg(layout::start_permit(&cluster.etcd.data_dir));
    let waits = join_all(hosts().map(|host| host.run(script())));
    let connections = join_all(hosts().map(|host| apply.observer.connect_to_new_member(host, peers)));
    with_background(join(waits, connections), await_members(apply, None, peers)).await
}

/// Waits until the members at `peers` are up, are linked with each other, and follow one leader. If the wait is `about`
/// one host, the links among the others do not matter.
pub async fn await_members(apply: &Apply<'_>, about: Option<&HostName>, peers: &[Url]) -> Result<()> {
    let is_done = |observed: &Observed| observed.has_quorum() && lagging(observed, about, peers).is_empty();
    let matters = |observed: &Observed, problem: &Problem| {
        let lagging = lagging(observed, about, peers);
        let is_awaited = [&problem.host, &problem.peer].into_iter().flatten().all(|host| lagging.contains(&host));
        is_awaited && !matches!(problem.id, ProblemId::Alarm | ProblemId::Learner)
    };
    let failure = match about {
        Some(host) => Error::failed(ErrorId::MemberFailed, format!("etcd on {host} does not come up")),
        None => Error::failed(ErrorId::Unhealthy, "the cluster does not come up"),
    };
    wait::until(apply, about, failure, apply.observer.observe().await?, is_done, matters).await
}

fn lagging<'a>(observed: &'a Observed, about: Option<&HostName>, peers: &[Url]) -> Vec<&'a HostName> {
    let members: Vec<&Member> = peers.iter().filter_map(|peer_url| observed.member_at(peer_url)).collect();
    let leader = |member: &Member| member.live().map(|live| live.status.leader);
    let agrees = |member: &Member, other: &Member| member.is_linked_with(other) && leader(member) == leader(other);
    let is_in_question = |member: &Member| about.is_none_or(|host| member.host == *host);
    let is_ready = |member: &Member| {
        member.is_up()
            && !(member.learner && observed.auth_revision_lag(member) > 0)
            && members.iter().all(|other| !is_in_question(member) && !is_in_question(other) || agrees(member, other))
    };
    members.iter().filter(|member| !is_ready(member)).map(|member| &member.host).collect()
}

pub async fn await_version(apply: &Apply<'_>, version: Version) -> Result<()> {
    let has_moved =
        |member: &Member| member.live().is_some_and(|live| live.metrics.cluster_minor >= Some(version.minor));
    let is_done = |observed: &Observed| observed.voters().all(has_moved);
    let message = format!("the cluster does not move to version {}.{}", version.major, version.minor);
    wait::until(apply, None, Error::failed(ErrorId::Unhealthy, message), apply.observer.last(), is_done, |_, _| true)
        .await
}
