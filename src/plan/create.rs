//! A new cluster, or the rest of one whose creation was cut short.

use std::collections::BTreeSet;

use super::{Draft, Programs, Refusal, Step, Update};
use crate::{
    etcd::{Auth, ClusterGeneration, Url},
    host::HostName,
    inventory::Role,
    observe::{Member, majority},
    pki::TrustDomain,
};

impl Draft<'_> {
    pub fn create(&mut self, fresh_token: &str) -> Result<(), Refusal> {
        let hosts: Vec<HostName> = self.cluster.hosts_with(Role::Etcd).map(|host| host.name.clone()).collect();
        self.require_our_ca(&[])?;
        self.require_fit(&hosts)?;
        self.found(&hosts, fresh_token)?;

        // While no host is under the state folder's CA, the one that the inventory names can simply take its place.
        let (keys, unused) = (&self.expected.keys, self.expected.our_machines().next().is_none());
        let is_missing =
            |domain: &TrustDomain| keys.trusted.get(*domain).is_empty() || unused && keys.is_superseded(*domain);
        let missing: Vec<TrustDomain> = TrustDomain::BOTH.into_iter().filter(is_missing).collect();
        self.stage(missing.into_iter().map(Step::MakeCa), [])?;
        self.admin_certificate()?;
        self.install_and_start(&hosts)?;
        self.step(Step::Await(self.expected.members.iter().map(|member| member.peer_url.clone()).collect()))?;

        self.expected.auth.get_or_insert_with(Auth::default);
        self.settle_auth(self.cluster.etcd.auth.unwrap_or(self.cluster.calico_uses_etcd()))?;
        self.sync()
    }

    /// Settles the token and the founders: those on the hosts, if an earlier run has left any.
    fn found(&mut self, hosts: &[HostName], fresh_token: &str) -> Result<(), Refusal> {
        let earlier = std::mem::take(&mut self.expected.members);
        for host in hosts {
            let settings = self.settings_of_fit(host)?;
            self.require_untaken(host, &settings)?;
            self.foresee_member(host, settings.name.clone(), settings.peer_url(), settings.client_url(), false);
        }
        let identity = |member: &Member| (member.name.clone(), member.peer_url.clone());
        let founders: BTreeSet<(String, Url)> = earlier.iter().map(identity).collect();
        if self.expected.generation.is_some() && founders != self.expected.members.iter().map(identity).collect() {
            return Err(Refusal::OtherFounders {
                founders: founders.iter().map(|(name, url)| format!("{name} at {url}")).collect(),
            });
        }
        let number = self.expected.record.as_ref().map_or(0, |record| record.generation.number) + 1;
        self.expected.generation.get_or_insert_with(|| ClusterGeneration {
            number,
            token: fresh_token.into(),
            restored_from: None,
        });
        Ok(())
    }

    fn install_and_start(&mut self, hosts: &[HostName]) -> Result<(), Refusal> {
        let (mut installs, mut starts) = (Vec::new(), Vec::new());
        for (place, host) in hosts.iter().enumerate() {
            self.require_same_data_dir(host)?;
            let update = self.update(host, false)?;
            let Some(etcd) = self.etcd(host) else { continue };
            let start = |update| Step::Start {
                host: host.clone(),
                update: Update { enable: true, ..update },
                empty: !etcd.has_data,
            };
            if !etcd.unit.is_running() {
                // The tools are most of the upload, and go while the members elect their first leader.
                let version = update.programs.map(Programs::version);
                installs.push(Self::write(host, Update { programs: version.map(Programs::Server), ..update }));
                let tools = Update { programs: version.map(Programs::Tools), ..Update::default() };
                // Founders start in turn. One that the election does not need takes its tools while it waits.
                if place < majority(hosts.len()) {
                    starts.push(start(tools));
                } else {
                    starts.extend([Self::write(host, tools), start(Update::default())]);
                }
            } else if update.needs_restart() || update.programs.is_some() || etcd.unit.restarts > 0 {
                starts.push(start(update));
            } else {
                installs.push(Self::write(host, update));
            }
        }
        self.stage(installs, [])?;
        self.stage(starts, [])
    }
}
