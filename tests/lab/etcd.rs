//! Looks at the cluster with the real etcdctl.

use std::collections::BTreeSet;
use std::net::{SocketAddr, TcpStream};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::Value;

use super::{Etcd, Lab, Run, eventually, eventually_some};

/// Where `quorate` keeps the certificates of the cluster `lab`.
pub(super) const PKI: &str = ".quorate/lab/pki";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    /// In hex.
    pub id: String,
    /// Empty until the member has started once.
    pub name: String,
    pub peer_urls: Vec<String>,
    pub is_learner: bool,
}

impl Lab {
    /// The host's client URL.
    pub fn endpoint(&self, host: &str) -> String {
        format!("https://{}", self.client_address(host))
    }

    fn client_address(&self, host: &str) -> SocketAddr {
        SocketAddr::new(self.ip(host).parse().unwrap(), 2379)
    }

    /// etcdctl on the controller, with no endpoint and no certificate.
    pub fn bare_etcdctl(&self) -> Command {
        self.controller(Etcd::Default.folder().join("etcdctl"))
    }

    /// Runs etcdctl on the controller against these hosts, with the admin certificate.
    #[track_caller]
    pub fn etcdctl(&self, hosts: &[&str], args: &[&str]) -> Run {
        Run::of(self.etcdctl_command(hosts).args(args))
    }

    pub fn etcdctl_command(&self, hosts: &[&str]) -> Command {
        let endpoints: Vec<_> = hosts.iter().map(|host| self.endpoint(host)).collect();
        let mut etcdctl = self.bare_etcdctl();
        etcdctl.arg(format!("--endpoints={}", endpoints.join(",")));
        etcdctl.args([format!("--cacert={PKI}/ca.crt"), format!("--cert={PKI}/admin.crt")]);
        etcdctl.arg(format!("--key={PKI}/admin.key"));
        etcdctl
    }

    /// Asserts that a write through each of these members reads back through all of them.
    #[track_caller]
    pub fn assert_replicates(&self, hosts: &[&str]) {
        static ROUND: AtomicUsize = AtomicUsize::new(0);
        let prefix = format!("/replicated/{}/", ROUND.fetch_add(1, Ordering::Relaxed));
        for host in hosts {
            let put = ["put", &format!("{prefix}{host}"), host, "--command-timeout=2s"];
            eventually(&format!("{host} takes a write"), || self.etcdctl(&[host], &put).ok());
        }
        for host in hosts {
            let read = self.etcdctl(&[host], &["get", "--prefix", &prefix, "--print-value-only"]).success();
            assert_eq!(read.stdout.lines().collect::<BTreeSet<_>>(), hosts.iter().copied().collect(), "on {host}");
        }
    }

    /// Something that changes whenever etcd starts on one of these hosts.
    pub fn etcd_processes(&self, hosts: &[&str]) -> Vec<String> {
        hosts.iter().map(|host| self.sh(host, "systemctl show -p InvocationID etcd")).collect()
    }

    /// The members, sorted by name, as the leader lists them: a follower's list may lag.
    #[track_caller]
    pub fn members(&self) -> Vec<Member> {
        let list = self.etcdctl(&[&self.leader()], &["member", "list", "-w", "json"]).success().json();
        let mut members: Vec<_> = list["members"].as_array().unwrap().iter().map(parse_member).collect();
        members.sort_by(|a, b| a.name.cmp(&b.name));
        members
    }

    /// The host that leads, once there is one.
    #[track_caller]
    pub fn leader(&self) -> String {
        eventually_some("a member leads", || self.hosts().into_iter().find(|host| self.leads(host))).to_owned()
    }

    fn leads(&self, host: &str) -> bool {
        // etcdctl would spend its whole timeout on a closed port.
        let address = self.client_address(host);
        let listens = self.on_controller(move || TcpStream::connect_timeout(&address, Duration::from_millis(300)));
        if listens.join().unwrap().is_err() {
            return false;
        }
        let run = self.etcdctl(&[host], &["endpoint", "status", "-w", "json", "--command-timeout=2s"]);
        run.ok() && {
            let status = &run.json()[0]["Status"];
            status["leader"] == status["header"]["member_id"]
        }
    }
}

fn parse_member(member: &Value) -> Member {
    Member {
        id: format!("{:x}", member["ID"].as_u64().unwrap()),
        name: member["name"].as_str().unwrap_or_default().to_owned(),
        peer_urls: serde_json::from_value(member["peerURLs"].clone()).unwrap(),
        is_learner: member["isLearner"] == true,
    }
}
