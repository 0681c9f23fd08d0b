//! One look at the whole cluster, with every problem that it has.

use super::{Context, drift};
use crate::{
    diagnose::{Problem, client_problems, diagnose},
    error::Result,
    handoff::{self, Handoff},
    history::{Histories, History},
    kubernetes,
    observe::{HostSelection, Member, Observed, Observer},
    ssh,
};

pub struct Status<'a> {
    pub observer: Observer<'a>,
    pub observed: Observed,
    pub handoff: Handoff,
    pub history: History,
    pub problems: Vec<Problem>,
    /// The number of problems at the start of `problems` that are etcd's own.
    of_etcd: usize,
}

impl<'a> Status<'a> {
    pub async fn read(context: &Context<'a>, client: ssh::Client) -> Result<Self> {
        let hosts = HostSelection::with_handoff().and_leftovers_on(context.lost_hosts()?).impatient();
        let observer = context.connect_with(client, &hosts, None).await?;
        let (handoff, histories, ()) = futures::join!(
            handoff::observe(&observer),
            Histories::read(&observer, context.report),
            observer.add_drift_to_last()
        );
        let (cluster, mut handoff, mut observed) = (&*observer.cluster, handoff?, observer.last());
        let of_members = async {
            if !diagnose(cluster, &observed).iter().all(Problem::is_warning) {
                observer.gather_evidence(&mut observed).await;
            }
        };
        futures::join!(of_members, handoff.kubernetes.gather_evidence(&observer));
        let mut problems = diagnose(cluster, &observed);
        let of_etcd = problems.len();
        problems.extend(kubernetes::node_problems(cluster, &observed, &handoff.kubernetes));
        problems.extend(handoff::problems(cluster, &observed, &handoff));
        problems.extend(client_problems(&observed, &histories.all));
        problems.extend(drift::problems(cluster, &observed, &handoff));
        Ok(Self { observer, observed, handoff, history: histories.all, problems, of_etcd })
    }

    /// Returns the problems that make the cluster unhealthy.
    pub fn errors(&self) -> impl Iterator<Item = &Problem> {
        self.problems.iter().filter(|problem| !problem.is_warning())
    }

    pub fn is_healthy(&self, member: &Member) -> bool {
        let mut of_etcd = self.problems.iter().take(self.of_etcd);
        member.is_up() && of_etcd.all(|problem| problem.is_warning() || problem.host.as_ref() != Some(&member.host))
    }
}
