//! The input of the checks: plain data that the survey and the flow probes have gathered.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use super::{
    KubernetesSource,
    downloads::Probe,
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
    /// The version of etcd that new hosts get.
    pub version: Version,
    /// This is `None` unless quorate installs Kubernetes.
    pub kubernetes: Option<KubernetesSource>,
    /// The hosts that answer, sorted by name.
    pub hosts: Vec<SurveyedHost<'a>>,
    pub unreachable: BTreeMap<&'a HostName, UnreachableHost>,
    pub flows: Vec<Flow>,
    pub downloads: Vec<Probe>,
}

/// A host on which quorate could not log in, become root or finish the survey.
pub struct UnreachableHost {
    pub roles: BTreeSet<Role>,
    pub is_selected: bool,
    pub error: Error,
}

/// A host that answers, with everything that is known about it.
pub struct SurveyedHost<'a> {
    pub name: &'a HostName,
    /// The roles of the host. A member of the cluster has the role etcd, even if the inventory does not say so.
    pub roles: BTreeSet<Role>,
    pub runs_calico: bool,
    /// True if quorate installs Kubernetes on the host.
    pub runs_kubernetes: bool,
    /// Whether the host is to be checked. An unselected host serves only as the far end of a flow, or for comparison.
    pub is_selected: bool,
    pub needs: Needs,
    pub machine: &'a Machine,
    pub survey: Survey,
    pub figures: Figures,
    pub offset: Option<Offset>,
}

impl<'a> Evidence<'a> {
    /// Collects what is known before the survey and the probes have run.
    pub fn new(
        cluster: &'a Cluster,
        observed: &'a Observed,
        version: Version,
        selected: &BTreeSet<HostName>,
    ) -> Result<Self> {
        let files = Roles::load()?;
        let mut evidence = Self {
            cluster,
            observed,
            version,
            kubernetes: None,
            hosts: vec![],
            unreachable: [].into(),
            flows: vec![],
            downloads: vec![],
        };
        for (name, machine) in &observed.hosts {
            let mut roles = cluster.host(name).map(|host| host.roles.clone()).unwrap_or_default();
            roles.extend(observed.member_on(name).map(|_| Role::Etcd));
            let is_node = roles.iter().any(|role| *role != Role::Etcd);
            let (runs_calico, runs_kubernetes) =
                (is_node && cluster.calico.mode != CalicoMode::Off, is_node && cluster.kubernetes.install);
            let (needs, is_selected) =
                (files.needs(cluster, &roles, runs_calico, runs_kubernetes), selected.contains(name));
            match machine {
                _ if roles.is_empty() => {}
                Ok(machine) => {
                    evidence.hosts.push(SurveyedHost {
                        name,
                        roles,
                        runs_calico,
                        runs_kubernetes,
                        is_selected,
                        needs,
                        machine,
                        survey: Survey::default(),
                        figures: Figures::default(),
                        offset: None,
                    });
                }
                Err(error) => {
                    evidence.unreachable.insert(name, UnreachableHost { roles, is_selected, error: error.clone() });
                }
            }
        }
        Ok(evidence)
    }

    pub fn host(&self, name: &HostName) -> Option<&SurveyedHost<'a>> {
        self.hosts.get(self.hosts.binary_search_by_key(&name, |host| host.name).ok()?)
    }

    pub fn kubernetes_version(&self) -> Option<&semver::Version> {
        self.kubernetes.as_ref()?.version.as_ref().ok()
    }

    pub fn selected_hosts(&self) -> impl Iterator<Item = &SurveyedHost<'a>> {
        self.hosts.iter().filter(|host| host.is_selected)
    }

    /// Returns another entry of the inventory that is the same machine as `host`.
    pub fn duplicate_of(&self, host: &SurveyedHost) -> Option<&SurveyedHost<'a>> {
        let boot = host.survey.boot_id()?;
        // The boot id is not enough, because containers share it, and so do clones of a running virtual machine.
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

    /// Returns the IP address that the host uses. For a member that the inventory no longer lists, this address and the
    /// advertised one come from the member's etcd config.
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
