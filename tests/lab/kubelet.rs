//! A whole Kubernetes cluster, on hosts that were booted `for_kubernetes`: what it needs here, and checks with kubectl.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::kubernetes::source;
use super::{Lab, Run, within_patience};

/// The busybox in the source folder's `images/`.
pub const PROBE_IMAGE: &str = "localhost/lab-probe:1";
const PROBE_PORT: u16 = 8080;

/// The `kubernetes` section of an inventory for lab hosts.
#[track_caller]
pub fn kubernetes_settings() -> Value {
    json!({
        "install": true,
        "source": source(),
        "config": {
            "KubeletConfiguration": {
                "failCgroupV1": false,
                // The disk is the machine's and may be nearly full, and a deleted image could not be pulled again.
                "imageGCHighThresholdPercent": 100,
                "evictionHard": { "imagefs.available": "0%", "nodefs.available": "0%", "nodefs.inodesFree": "0%" },
            },
            // The size of the connection table is a setting of the machine's kernel.
            "KubeProxyConfiguration": { "conntrack": { "maxPerCore": 0 } },
        },
        // This check wants the kernel's build config, which lab hosts have only if the machine has /proc/config.gz.
        "ignore_preflight": ["SystemVerification"],
    })
}

impl Lab {
    /// Stands in for Calico on every host, with 10.244.I.0/24 for the pods of the I-th. It outlasts a reboot. After a
    /// wipe, call it again.
    #[track_caller]
    pub fn bridge_network(&self) {
        Run::of(&mut self.script("bridge-network")).success();
    }

    /// Waits until the cluster's nodes are exactly these hosts, each Ready and with the host's address.
    #[track_caller]
    pub fn assert_nodes_ready(&self, hosts: &[&str]) {
        let columns = r#"--output=custom-columns=NAME:.metadata.name,READY:.status.conditions[?(@.type=="Ready")].status,IP:.status.addresses[?(@.type=="InternalIP")].address"#;
        let wanted: BTreeSet<_> = hosts.iter().map(|host| format!("{host} True {}", self.ip(host))).collect();
        self.kubectl_until(&format!("the nodes are {wanted:?}"), &["get", "nodes", "--no-headers", columns], |rows| {
            rows.lines().map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect::<BTreeSet<_>>()
                == wanted
        });
    }

    /// Asserts that a new pod on each host reaches those on the others, and a Service by its address and by its name.
    #[track_caller]
    pub fn assert_pod_network(&self, hosts: &[&str]) {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let service = format!("probe{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let pods: Vec<_> = hosts.iter().map(|host| format!("{service}-{host}")).collect();
        for (pod, host) in pods.iter().zip(hosts) {
            self.create_pod(pod, Some(host));
        }
        let backend = pods.first().expect("there is a host to check");
        let (name, port) = (format!("--name={service}"), format!("--port={PROBE_PORT}"));
        self.kubectl(&["expose", "pod", backend, &name, &port]).success();

        let service_address = self.kubectl(&["get", "service", &service, "--output=jsonpath={.spec.clusterIP}"]);
        let mut targets: Vec<_> = pods.iter().map(|pod| (self.address_once_running(pod), pod)).collect();
        targets.push((service_address.success().stdout, backend));
        targets.push((format!("{service}.default.svc.cluster.local"), backend));
        for pod in &pods {
            for (address, server) in &targets {
                let fetch = format!("busybox timeout 5 busybox wget -q -O - http://{address}:{PROBE_PORT}/hostname");
                let exec: Vec<_> = ["exec", pod, "--"].into_iter().chain(fetch.split(' ')).collect();
                self.kubectl_until(&format!("{pod} reaches {server} at {address}"), &exec, |it| it.trim() == *server);
            }
        }

        let objects = pods.iter().map(|pod| format!("pod/{pod}")).chain([format!("service/{service}")]);
        Run::of(self.kubectl_command().args(["delete", "--wait=false"]).args(objects)).success();
    }

    /// Creates a pod, which the scheduler places on `host` or anywhere, and returns how long it took to be Running.
    /// That time includes any wait for the API server to accept the pod. The pod stays.
    #[track_caller]
    pub fn run_pod(&self, name: &str, host: Option<&str>) -> Duration {
        let start = Instant::now();
        self.create_pod(name, host);
        self.address_once_running(name);
        start.elapsed()
    }

    /// For each host, the process ids of etcd, containerd and the kubelet. One that does not run has 0.
    #[track_caller]
    pub fn main_pids(&self, hosts: &[&str]) -> Vec<[u32; 3]> {
        let pid = |host, unit| self.sh(host, &format!("systemctl show --property=MainPID --value {unit}"));
        let pids = |host| ["etcd", "containerd", "kubelet"].map(|unit| pid(host, unit).parse().unwrap());
        hosts.iter().copied().map(pids).collect()
    }

    /// The pod serves its own name at `/hostname`. A new cluster refuses pods until it has a default service account.
    #[track_caller]
    fn create_pod(&self, name: &str, host: Option<&str>) {
        let command = ["busybox", "httpd", "-f", "-h", "/etc", "-p", &PROBE_PORT.to_string()];
        let pod = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": { "name": name, "labels": { "lab-probe": name } },
            "spec": {
                "nodeSelector": host.map(|host| json!({ "kubernetes.io/hostname": host })),
                "terminationGracePeriodSeconds": 0,
                "containers": [{ "name": "probe", "image": PROBE_IMAGE, "command": command }],
            },
        });
        let file = format!("pods/{name}.json");
        assert!(!self.path(&file).exists(), "this lab has had a pod {name} already");
        self.write(&file, pod.to_string());
        // Unlike `create`, this can be repeated after an answer was lost.
        let apply = ["apply", "--server-side", "--validate=false", "--filename", &file];
        self.kubectl_until(&format!("the pod {name} is accepted"), &apply, |_| true);
    }

    #[track_caller]
    fn address_once_running(&self, pod: &str) -> String {
        let status = |text: &str| serde_json::from_str::<Value>(text).unwrap_or_default();
        let get = ["get", "pod", pod, "--output=jsonpath={.status}"];
        let running = self.kubectl_until(&format!("the pod {pod} runs"), &get, |text| {
            let status = status(text);
            status["phase"] == "Running" && status["podIP"].is_string()
        });
        status(&running)["podIP"].as_str().unwrap().to_owned()
    }

    /// Repeats kubectl until it succeeds with an output that is `wanted`. A failure shows the last attempt.
    #[track_caller]
    pub fn kubectl_until(&self, what: &str, args: &[&str], wanted: impl Fn(&str) -> bool) -> String {
        let mut last = String::new();
        let found = within_patience(|| {
            let run = Run::of(self.kubectl_command().arg("--request-timeout=10s").args(args));
            last = run.to_string();
            (run.ok() && wanted(&run.stdout)).then_some(run.stdout)
        });
        let Some(output) = found else { panic!("waited in vain until {what}\n{last}") };
        output
    }
}
