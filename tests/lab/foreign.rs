//! Running clusters as other installers leave them. Nothing here is made with quorate.

use std::fs;

use super::{Etcd, Lab, Run, Writer, eventually};

/// The controller's folder with the old CA, the members' certificates, and `admin.crt` of a client called `app`.
pub const OLD_PKI: &str = "old";
/// The server certificates of every cluster with TLS hold this name.
pub const SERVICE_NAME: &str = "etcd.kube-system.svc";

/// A cluster that another tool has installed, as a client of it sees it.
pub struct Foreign<'a> {
    lab: &'a Lab,
    hosts: Vec<&'a str>,
    scheme: &'static str,
}

impl<'a> Foreign<'a> {
    /// root runs etcd with the variables of `/etc/etcd.env`, and every member has the CA's key. The members also trust
    /// the CA `other`.
    pub fn kubespray(lab: &'a Lab, hosts: &[&'a str]) -> Self {
        let old = Self::with_certificates(lab, hosts);
        for (position, host) in hosts.iter().enumerate() {
            let ssl = "/etc/ssl/etcd/ssl";
            old.install(host, Etcd::Default, "/usr/local/bin", &["etcd", "etcdctl"]);
            lab.put(host, &format!("{ssl}/ca.pem"), lab.read("old/ca.crt") + &lab.read("old/other.crt"));
            old.copy(host, "ca.key", &format!("{ssl}/ca-key.pem"));
            old.copy(host, &format!("{host}.crt"), &format!("{ssl}/member.pem"));
            old.copy(host, &format!("{host}.key"), &format!("{ssl}/member-key.pem"));
            let mut settings = old.addresses(host, |position, _| format!("etcd{}", position + 1));
            settings += &format!(
                "name=etcd{}\ndata-dir=/var/lib/etcd\nproxy=off\nelection-timeout=5000\nheartbeat-interval=250
                auto-compaction-retention=8\nquota-backend-bytes=4294967296\nexperimental-watch-progress-notify-interval=5s\n",
                position + 1
            );
            settings += &tls_settings(&format!("{ssl}/ca.pem"), |_| format!("{ssl}/member"), [".pem", "-key.pem"]);
            lab.put(host, "/etc/etcd.env", as_variables(&settings));
            lab.put(host, "/etc/systemd/system/etcd.service", KUBESPRAY_UNIT);
        }
        old.start("etcd")
    }

    /// The files lie at the very paths that quorate uses.
    pub fn etcdadm(lab: &'a Lab, hosts: &[&'a str]) -> Self {
        let old = Self::with_certificates(lab, hosts);
        for host in hosts {
            let pki = "/etc/etcd/pki";
            old.install(host, Etcd::Default, "/opt/bin", &["etcd", "etcdctl"]);
            for ending in ["crt", "key"] {
                old.copy(host, &format!("ca.{ending}"), &format!("{pki}/ca.{ending}"));
                ["server", "peer"]
                    .into_iter()
                    .for_each(|name| old.copy(host, &format!("{host}.{ending}"), &format!("{pki}/{name}.{ending}")));
            }
            let tls = tls_settings(&format!("{pki}/ca.crt"), |name| format!("{pki}/{name}"), [".crt", ".key"]);
            let settings = format!("{}name={host}\ndata-dir=/var/lib/etcd\n{tls}", old.addresses(host, by_host));
            lab.put(host, "/etc/etcd/etcd.env", as_variables(&settings));
            lab.put(host, "/etc/etcd/etcdctl.env", "export ETCDCTL_API=3\n");
            lab.put(
                host,
                "/etc/systemd/system/etcd.service",
                unit("EnvironmentFile=/etc/etcd/etcd.env\nExecStart=/opt/bin/etcd"),
            );
        }
        old.start("etcd")
    }

    /// Debian 12's etcd, with plain HTTP on both ports. A single host has the package's defaults, which are all on
    /// localhost.
    pub fn debian_package(lab: &'a Lab, hosts: &[&'a str]) -> Self {
        let old = Self { lab, hosts: hosts.to_vec(), scheme: "http" };
        for host in hosts {
            old.install(host, Etcd::Bookworm, "/usr/bin", &["etcd", "etcdctl"]);
            let service = "User=etcd\nEnvironment=ETCD_NAME=%H ETCD_DATA_DIR=/var/lib/etcd/default
                EnvironmentFile=-/etc/default/etcd\nExecStart=/usr/bin/etcd $DAEMON_ARGS";
            lab.put(host, "/usr/lib/systemd/system/etcd.service", unit(service) + "Alias=etcd2.service\n");
            if hosts.len() > 1 {
                let variables = as_variables(&old.addresses(host, by_host));
                lab.put(host, "/etc/default/etcd", variables + "DAEMON_ARGS=--snapshot-count 7000\n");
            }
            lab.sh(host, "useradd -r -U etcd; install -d -m 700 -o etcd -g etcd /var/lib/etcd");
        }
        old.start("etcd")
    }

    /// The user `kv` runs `kv-etcd.service` with a config file of relative paths. No host has the CA's key or an etcdctl.
    /// etcd listens on every address, and `initial-advertise-peer-urls` is out of date.
    pub fn hand_made(lab: &'a Lab, hosts: &[&'a str]) -> Self {
        let old = Self::with_certificates(lab, hosts);
        for host in hosts {
            old.install(host, Etcd::Default, "/opt/kv", &["etcd"]);
            old.copy(host, "ca.crt", "/srv/kv/tls/ca.crt");
            ["crt", "key"]
                .into_iter()
                .for_each(|ending| old.copy(host, &format!("{host}.{ending}"), &format!("/srv/kv/tls/own.{ending}")));
            let tls = "{ cert-file: tls/own.crt, key-file: tls/own.key, trusted-ca-file: tls/ca.crt, client-cert-auth: true }";
            let addresses = old.addresses(host, by_host);
            let kept = addresses
                .lines()
                .filter(|line| !line.starts_with("listen-"))
                .map(|line| line.replacen('=', ": ", 1) + "\n");
            let config = format!(
                "{}name: {host}\nlisten-peer-urls: https://0.0.0.0:2380\nlisten-client-urls: https://0.0.0.0:2379\n\
                 max-txn-ops: 512\nclient-transport-security: {tls}\npeer-transport-security: {tls}\n",
                kept.collect::<String>()
            );
            lab.put(host, "/srv/kv/conf.yml", config);
            let service = "User=kv\nWorkingDirectory=/srv/kv\nExecStart=/opt/kv/etcd --config-file=conf.yml";
            lab.put(host, "/etc/systemd/system/kv-etcd.service", unit(service));
            lab.sh(host, "useradd -r -U kv; chown -R kv: /srv/kv");
        }
        let old = old.start("kv-etcd");
        for host in hosts {
            lab.sh(host, "sed -i '/^initial-advertise/s,//.*,//gone.invalid:2380,' /srv/kv/conf.yml");
        }
        old
    }

    fn with_certificates(lab: &'a Lab, hosts: &[&'a str]) -> Self {
        let members =
            hosts.iter().map(|host| format!("leaf {host} ca IP:{},IP:127.0.0.1,DNS:{SERVICE_NAME}\n", lab.ip(host)));
        lab.controller_sh(&format!(
            r#"mkdir {OLD_PKI}; cd {OLD_PKI}
            new() {{ name=$1; shift; openssl req -x509 -nodes -days 900 -subj "/CN=$name" -keyout "$name.key" -out "$name.crt" "$@"; }}
            curve='-newkey ec -pkeyopt ec_paramgen_curve:P-256'
            leaf() {{ new "$1" $curve -CA "$2.crt" -CAkey "$2.key" -addext basicConstraints=CA:FALSE -addext "subjectAltName=$3"; }}
            new ca -newkey rsa:2048; openssl rsa -in ca.key -traditional -out ca.key; new other $curve
            leaf app ca DNS:app; leaf stranger other DNS:stranger; mv app.crt admin.crt; mv app.key admin.key
            {}"#,
            members.collect::<String>()
        ));
        Self { lab, hosts: hosts.to_vec(), scheme: "https" }
    }

    fn install(&self, host: &str, release: Etcd, folder: &str, programs: &[&str]) {
        for program in programs {
            self.lab.put(host, &format!("{folder}/{program}"), fs::read(release.folder().join(program)).unwrap());
        }
        self.lab.sh(host, &format!("chmod +x {folder}/etcd*"));
    }

    fn copy(&self, host: &str, name: &str, to: &str) {
        self.lab.put(host, to, self.lab.read(format!("{OLD_PKI}/{name}")));
    }

    /// Returns lines of `flag=value` with the host's URLs and its peers.
    fn addresses(&self, host: &str, name: fn(usize, &str) -> String) -> String {
        let (scheme, client) = (self.scheme, self.url(host));
        let peer_url = |host: &str| format!("{scheme}://{}:2380", self.lab.ip(host));
        let peers: Vec<_> =
            self.hosts.iter().enumerate().map(|(at, it)| format!("{}={}", name(at, it), peer_url(it))).collect();
        let (peer, peers) = (peer_url(host), peers.join(","));
        format!(
            "listen-client-urls={client},{scheme}://localhost:2379\nadvertise-client-urls={client}\n\
             listen-peer-urls={peer}\ninitial-advertise-peer-urls={peer}\ninitial-cluster={peers}\n"
        )
    }

    fn start(self, unit: &str) -> Self {
        for host in &self.hosts {
            self.lab.sh(
                host,
                &format!("systemctl daemon-reload; systemctl enable -q {unit}; systemctl start --no-block {unit}"),
            );
        }
        for host in &self.hosts {
            eventually("the old etcd is ready", || self.lab.try_sh(host, &format!("systemctl is-active {unit}")).ok());
        }
        self
    }

    pub fn url(&self, host: &str) -> String {
        format!("{}://{}:2379", self.scheme, self.lab.ip(host))
    }

    /// Runs etcdctl as the old client.
    #[track_caller]
    pub fn etcdctl(&self, host: &str, args: &[&str]) -> Run {
        let files = [("cacert", "ca.crt"), ("cert", "admin.crt"), ("key", "admin.key")];
        let tls =
            files.iter().filter(|_| self.scheme == "https").map(|(flag, name)| format!("--{flag}={OLD_PKI}/{name}"));
        Run::of(self.lab.bare_etcdctl().arg(format!("--endpoints={}", self.url(host))).args(tls).args(args))
    }

    #[track_caller]
    pub fn writer(&self) -> Writer {
        Writer::start_as(self.lab, self.hosts.iter().map(|host| self.url(host)).collect(), OLD_PKI)
    }

    /// Returns the cluster's id, and each member's id and name.
    #[track_caller]
    pub fn identity(&self) -> (u64, Vec<(u64, String)>) {
        let list = self.etcdctl(self.hosts[0], &["member", "list", "-w", "json"]).success().json();
        let members =
            list["members"].as_array().unwrap().iter().map(|it| (it["ID"].as_u64().unwrap(), it["name"].to_string()));
        (list["header"]["cluster_id"].as_u64().unwrap(), members.collect())
    }

    /// Returns true if the old client, calling from a member's host, gets an answer from a peer port.
    pub fn opens_a_peer_port(&self) -> bool {
        let (lab, from) = (self.lab, self.hosts[0]);
        let mut curl = "curl -fksm10 --http1.1".to_owned();
        if self.scheme == "https" {
            lab.put(from, "/root/old.pem", lab.read(format!("old/{from}.crt")) + &lab.read(format!("old/{from}.key")));
            curl += " --cert /root/old.pem";
        }
        self.hosts
            .iter()
            .any(|host| lab.try_sh(from, &format!("{curl} {}://{}:2380/members", self.scheme, lab.ip(host))).ok())
    }
}

pub const KUBESPRAY_UNIT: &str = "[Service]\nType=notify\nEnvironmentFile=/etc/etcd.env\nExecStart=/usr/local/bin/etcd
Restart=always\n[Install]\nWantedBy=multi-user.target\n";

fn by_host(_: usize, host: &str) -> String {
    host.into()
}

fn unit(service: &str) -> String {
    format!("[Service]\nType=notify\n{service}\nRestart=on-failure\n[Install]\nWantedBy=multi-user.target\n")
}

/// `stem` gives the path of the `server` and of the `peer` certificate, without its ending.
fn tls_settings(ca: &str, stem: impl Fn(&str) -> String, [cert, key]: [&str; 2]) -> String {
    let of_port = |(prefix, name)| {
        let stem = stem(name);
        format!(
            "{prefix}trusted-ca-file={ca}\n{prefix}cert-file={stem}{cert}\n{prefix}key-file={stem}{key}\n{prefix}client-cert-auth=True\n"
        )
    };
    [("", "server"), ("peer-", "peer")].map(of_port).concat()
}

fn as_variables(settings: &str) -> String {
    let pairs = settings.lines().filter_map(|line| line.trim().split_once('='));
    pairs.map(|(flag, value)| format!("ETCD_{}={value}\n", flag.to_uppercase().replace('-', "_"))).collect()
}
