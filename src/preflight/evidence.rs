//! All that the checks judge: plain data, gathered by the survey and the flow probes.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use super::{
    flows::Flow,
    needs::{Needs, Roles},
    survey::{Figures, Offset, Survey},
};
use crate::{
    error::{Error, Result},
    etcd::{Settings, Version},
    host::{Address, HostName},
    inventory::{CalicoMode, Cluster, Role},
    observe::{Machine, Observed},
};

pub struct Evidence<'a> {
    pub cluster: &'a Cluster,
    pub observed: &'a Observed,
    /// The etcd that new hosts get.
    pub version: Version,
    /// The hosts that answer, in sorted order.
    pub hosts: Vec<SurveyedHost<'a>>,
    /// Those that do not, and why.
    pub unreachable: BTreeMap<&'a HostName, UnreachableHost>,
    pub flows: Vec<Flow>,
}

pub struct UnreachableHost {
    pub roles: BTreeSet<Role>,
    pub is_selected: bool,
    pub error: Error,
}

/// A host that answers.
pub struct SurveyedHost<'a> {
    pub name: &'a HostName,
    /// A member has the role etcd, whatever the inventory says.
    pub roles: BTreeSet<Role>,
    pub runs_calico: bool,
    /// Otherwise it only serves as the far end of a flow or of a comparison.
    pub is_selected: bool,
    pub needs: Needs,
    pub machine: &'a Machine,
    pub survey: Survey,
    pub figures: Figures,
    pub offset: Option<Offset>,
}

impl<'a> Evidence<'a> {
    /// What is known before any probe.
    pub fn new(
        cluster: &'a Cluster,
        observed: &'a Observed,
        version: Version,
        selected: &BTreeSet<HostName>,
    ) -> Result<Self> {
        let files = Roles::load()?;
        let mut evidence = Self { cluster, observed, version, hosts: vec![], unreachable: [].into(), flows: vec![] };
        for (name, machine) in &observed.hosts {
            let mut roles = cluster.host(name).map(|host| host.roles.clone()).unwrap_or_default();
            roles.extend(observed.member_on(name).map(|_| Role::Etcd));
            let runs_calico = cluster.calico.mode != CalicoMode::Off && roles.iter().any(|role| *role != Role::Etcd);
            let (needs, is_selected) = (files.needs(cluster, &roles, runs_calico), selected.contains(name));
            match machine {
                _ if roles.is_empty() => {}
                Ok(machine) => {
                    evidence.hosts.push(SurveyedHost {
                        name,
                        roles,
                        runs_calico,
                        is_selected,
                        needs,
                        machine,
                        survey: Survey::default(),
                        figures: Figures::default(),
                        offset: None,
                    });
                }
                Err(error) => drop(
                    evidence.unreachable.insert(name, UnreachableHost { roles, is_selected, error: error.clone() }),
                ),
            }
        }
        Ok(evidence)
    }

    pub fn host(&self, name: &HostName) -> Option<&SurveyedHost<'a>> {
        self.hosts.get(self.hosts.binary_search_by_key(&name, |host| host.name).ok()?)
    }

    pub fn selected_hosts(&self) -> impl Iterator<Item = &SurveyedHost<'a>> {
        self.hosts.iter().filter(|host| host.is_selected)
    }

    /// Another name under which the inventory lists the same machine.
    pub fn duplicate_of(&self, host: &SurveyedHost) -> Option<&SurveyedHost<'a>> {
        let boot = host.survey.boot_id()?;
        // Containers share their kernel's boot, and copies of a running virtual machine do too.
        let is_same = |other: &&SurveyedHost| {
            other.survey.boot_id() == Some(boot) && other.machine.facts.interfaces == host.machine.facts.interfaces
        };
        self.hosts.iter().filter(|other| other.name != host.name).find(is_same)
    }
}

impl SurveyedHost<'_> {
    pub fn has(&self, role: Role) -> bool {
        self.roles.contains(&role)
    }

    /// For a member that the inventory no longer lists, this comes from its config, and so does `advertise`.
    pub fn ip(&self) -> Option<IpAddr> {
        self.machine.addressing.as_ref().map(|own| own.ip).or(self.settings().map(|settings| settings.ip))
    }

    pub fn advertise(&self) -> Option<&Address> {
        self.machine.addressing.as_ref().map(|own| &own.advertise).or(self.settings().map(|it| &it.advertise))
    }

    fn settings(&self) -> Option<&Settings> {
        self.machine.etcd.config.as_ref().map(|config| &config.settings)
    }
}
