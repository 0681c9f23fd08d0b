//! The hand-off: access to etcd for the API server and for Calico, and then Calico itself.
//!
//! `up` and `calico apply` lead it: they install, refuse and fail. After any other command it only follows, on the
//! hosts that have had it before, and whatever goes wrong with it is a warning.

mod foresee;
mod hosts;
mod kubernetes;
mod obstacle;
mod sites;
mod task;
#[cfg(test)]
mod tests;

pub use obstacle::Obstacle;
pub use task::{Install, Prepare, Start, Task};

use super::{Draft, GateRefusal, Refusal, Step};
use crate::{
    calico::{Network, Settings, Sites},
    error::Error,
    host::Address,
    inventory::{CalicoMode, Role},
};

const API_PORT: u16 = 6443;

impl Draft<'_> {
    /// `calico apply`.
    pub fn apply_calico(&mut self) -> Result<(), Refusal> {
        if self.cluster.calico.mode == CalicoMode::Off {
            return Ok(());
        }
        self.require_working_cluster(&[])?;
        if self.cluster.etcd.auth == Some(true) {
            self.settle_auth(true)?;
        }
        self.hand_off()
    }

    /// Brings the hand-off in line with the members, the CAs and the signer as they are at this point of the plan.
    /// It may be called more than once, as between the phases of a change of CA.
    pub fn hand_off(&mut self) -> Result<(), Refusal> {
        if self.cluster.calico.mode == CalicoMode::Off {
            return Ok(());
        }
        if self.leads_handoff {
            return self.handoff_stages();
        }
        let first = self.plan.stages.len();
        if let Err(refusal) = self.handoff_stages() {
            self.warn(format!(
                "the hand-off cannot follow: {}; run `quorate calico apply`",
                Error::from(refusal).message
            ));
        }
        self.plan.stages.iter_mut().skip(first).for_each(|stage| stage.optional = true);
        Ok(())
    }

    fn handoff_stages(&mut self) -> Result<(), Refusal> {
        let sites = self.sites()?;
        let Some(settings) = self.calico_settings(&sites) else { return Ok(()) };
        self.require_same_network(settings.network)?;
        self.require_confinement()?;
        let installs = self.installs(&settings)?;
        let prepare = self.prepare(&settings, sites)?;
        self.tell_of_restarts(&installs, prepare.as_ref());

        // Also while auth is off, so that turning it on locks nobody out.
        let parts = self.cluster.calico_hosts().flat_map(|host| crate::calico::Part::wanted(self.cluster, host));
        let clients: std::collections::BTreeSet<_> = parts.filter_map(|part| part.client()).collect();
        self.grant(clients.into_iter().map(|client| client.user()))?;
        self.remove_unwanted()?;
        let changed: Vec<_> = installs.iter().map(|install| install.host.clone()).collect();
        let installs = installs.into_iter().map(|install| Task::Install(install.into()));
        self.tasks(installs.chain(prepare.map(|prepare| Task::Prepare(prepare.into()))))?;
        self.check_hosts(&changed, &settings)?;
        self.roll_out(&settings)
    }

    fn tasks(&mut self, tasks: impl IntoIterator<Item = Task>) -> Result<(), Refusal> {
        self.stage(tasks.into_iter().map(Step::Calico), [])
    }

    fn warn_once(&mut self, warning: String) {
        if !self.plan.warnings.contains(&warning) {
            self.warn(warning);
        }
    }

    /// `None` where no host has had the hand-off, or is about to.
    fn calico_settings(&self, sites: &Sites) -> Option<Settings> {
        let calico = &self.cluster.calico;
        let network = crate::calico::Network::wanted(self.cluster);
        let planes = || self.cluster.hosts_with(Role::ControlPlane).filter(|_| calico.mode == CalicoMode::Kubernetes);
        let first = planes().find_map(|host| {
            let ip = sites.hosts.get(&host.name)?.address.addr();
            Some(host.advertise.clone().unwrap_or(Address::Ip(ip)).with_port(API_PORT))
        });
        Some(Settings {
            version: calico.version.clone(),
            network,
            endpoints: self.expected.endpoints(),
            generation: self.expected.generation.as_ref()?.number,
            mtu: network.mtu_over(sites.least_mtu()?),
            detection: sites.detection(),
            registry: calico.registry.clone(),
            api_endpoint: self.cluster.kubernetes.endpoint.clone().filter(|_| planes().next().is_some()).or(first),
        })
    }

    /// Calico reads its pool from the settings only while it has none, so a change would silently do nothing.
    fn require_same_network(&self, wanted: Network) -> Result<(), Refusal> {
        let handoff = &self.expected.handoff;
        if let Some(Ok(rollout)) = &handoff.kubernetes {
            Obstacle::check(rollout, wanted)?;
        }
        match handoff.pools.as_deref() {
            Some(pools @ [running, ..]) if !pools.contains(&wanted) => {
                Err(Obstacle::OtherNetwork { running: *running, wanted }.into())
            }
            _ => Ok(()),
        }
    }

    /// Without auth, the key on a worker opens everything in etcd.
    fn require_confinement(&mut self) -> Result<(), Refusal> {
        if !self.cluster.calico_uses_etcd() {
            return Ok(());
        }
        match (self.expected.auth.as_ref().map(|auth| auth.enabled), self.cluster.etcd.auth) {
            (Some(true), _) => {}
            (_, Some(false)) => self.warn_once(
                "`etcd.auth` is off, so Calico's key, which every Calico host has, opens all of etcd, Kubernetes' secrets too"
                    .into(),
            ),
            (Some(false), _) if self.leads_handoff => return Err(Obstacle::NoAuth.into()),
            (None, _) if self.leads_handoff => return Err(GateRefusal::NoQuorum.into()),
            // The keys are out already, as after the restore of a snapshot from before auth was on.
            (Some(false), _) => self.warn_once(
                "etcd's auth is off, so Calico's key opens all of etcd: set `etcd.auth: true` and run `quorate up`".into(),
            ),
            (None, _) => {}
        }
        Ok(())
    }
}
