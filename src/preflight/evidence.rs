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
    pub sites: Vec<Site<'a>>,
    /// Those that do not, and why.
    pub absent: BTreeMap<&'a HostName, Absent>,
    pub flows: Vec<Flow>,
}

pub struct Absent {
    pub roles: BTreeSet<Role>,
    pub judged: bool,
    pub error: Error,
}

/// A host that answers.
pub struct Site<'a> {
    pub name: &'a HostName,
    /// A member has the role etcd, whatever the inventory says.
    pub roles: BTreeSet<Role>,
    pub runs_calico: bool,
    /// Otherwise it only serves as the far end of a flow or of a comparison.
    pub judged: bool,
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
        judged: &BTreeSet<HostName>,
    ) -> Result<Self> {
        let files = Roles::load()?;
        let mut evidence = Self { cluster, observed, version, sites: vec![], absent: [].into(), flows: vec![] };
        for (name, machine) in &observed.hosts {
            let mut roles = cluster.host(name).map(|host| host.roles.clone()).unwrap_or_default();
            roles.extend(observed.member_on(name).map(|_| Role::Etcd));
            let runs_calico = cluster.calico.mode != CalicoMode::Off && roles.iter().any(|role| *role != Role::Etcd);
            let (needs, judged) = (files.needs(cluster, &roles, runs_calico), judged.contains(name));
            match machine {
                _ if roles.is_empty() => {}
                Ok(machine) => {
                    evidence.sites.push(Site {
                        name,
                        roles,
                        runs_calico,
                        judged,
                        needs,
                        machine,
                        survey: Survey::default(),
                        figures: Figures::default(),
                        offset: None,
                    });
                }
                Err(error) => drop(evidence.absent.insert(name, Absent { roles, judged, error: error.clone() })),
            }
        }
        Ok(evidence)
    }

    pub fn site(&self, name: &HostName) -> Option<&Site<'a>> {
        self.sites.get(self.sites.binary_search_by_key(&name, |site| site.name).ok()?)
    }

    pub fn judged(&self) -> impl Iterator<Item = &Site<'a>> {
        self.sites.iter().filter(|site| site.judged)
    }

    /// Another name under which the inventory lists the same machine.
    pub fn twin(&self, site: &Site) -> Option<&Site<'a>> {
        let boot = site.survey.boot_id()?;
        // Containers share their kernel's boot, and copies of a running virtual machine do too.
        let is_same = |other: &&Site| {
            other.survey.boot_id() == Some(boot) && other.machine.facts.interfaces == site.machine.facts.interfaces
        };
        self.sites.iter().filter(|other| other.name != site.name).find(is_same)
    }
}

impl Site<'_> {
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
