//! A cluster in use: a client that writes through the API, and pods that talk to each other.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::time::Instant;

use serde_json::json;

use crate::lab::{ApiWriter, Lab, PROBE_IMAGE, Run};

/// The pods `web` behind a Service of that name, and the pod `talker`, which keeps asking that Service by its name.
pub struct Workload<'a> {
    lab: &'a Lab,
    /// The node that has the talker and the writer. No test takes it away.
    home: &'a str,
}

impl<'a> Workload<'a> {
    pub fn start(lab: &'a Lab, home: &'a str) -> Self {
        let labels = json!({ "app": "web" });
        // A pod serves on for a moment after its eviction, until every node has taken it out of the Service.
        let server = json!({
            "name": "web",
            "image": PROBE_IMAGE,
            "command": ["busybox", "httpd", "-f", "-h", "/etc", "-p", "8080"],
        });
        let talk = "while sleep 0.5; do timeout 2 wget -q -O /dev/null http://web:8080/hostname && echo yes || echo no; done 2>/dev/null";
        let objects = json!({ "apiVersion": "v1", "kind": "List", "items": [
            { "apiVersion": "apps/v1", "kind": "Deployment", "metadata": { "name": "web" }, "spec": {
                "replicas": 2,
                "selector": { "matchLabels": labels },
                "template": { "metadata": { "labels": labels }, "spec": { "terminationGracePeriodSeconds": 3, "containers": [server] } },
            } },
            { "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": { "name": "web" },
              "spec": { "minAvailable": 1, "selector": { "matchLabels": labels } } },
            { "apiVersion": "v1", "kind": "Service", "metadata": { "name": "web" },
              "spec": { "selector": labels, "ports": [{ "port": 8080 }] } },
            { "apiVersion": "v1", "kind": "Pod", "metadata": { "name": "talker" }, "spec": {
                "nodeName": home,
                "terminationGracePeriodSeconds": 0,
                "containers": [{ "name": "talker", "image": PROBE_IMAGE, "command": ["sh", "-c", talk] }],
            } },
        ] });
        lab.write("workload.json", objects.to_string());
        lab.kubectl_until(
            "the workload is accepted",
            &["apply", "--validate=false", "--filename=workload.json"],
            |_| true,
        );
        let workload = Self { lab, home };
        workload.await_talk();
        workload
    }

    pub fn await_talk(&self) {
        let ready = ["get", "deployment", "web", "--output=jsonpath={.status.readyReplicas}"];
        self.lab.kubectl_until("both servers run", &ready, |count| count == "2");
        self.lab.kubectl_until("the pods talk", &["logs", "talker", "--tail=4"], |log| log == "yes\n".repeat(4));
    }

    /// Runs a command that must succeed, as `during` does.
    #[track_caller]
    pub fn quorate(&self, arguments: &[&str], may_restart: &[&str]) -> Run {
        self.during(&arguments.join(" "), may_restart, || self.lab.quorate(arguments).success())
    }

    /// Asserts that during `work` the API takes and keeps writes, the pods keep talking, and no container is restarted
    /// or ended but those of the pods whose names begin with one of `may_restart`.
    #[track_caller]
    pub fn during<T>(&self, what: &str, may_restart: &[&str], work: impl FnOnce() -> T) -> T {
        let (before, talked) = (self.containers(), self.talk().len());
        let (writer, start) = (ApiWriter::start(self.lab, self.home), Instant::now());
        let result = work();
        let writes = writer.stop();
        // The test harness holds back what `println!` prints, but not this.
        let (took, pause) = (start.elapsed(), writes.longest_gap);
        writeln!(std::io::stdout(), "{what}: took {took:.0?}, and the API paused for at most {pause:.2?}").unwrap();
        writes.assert_kept(self.lab);

        let talk = self.talk().split_off(talked);
        assert!(
            !talk.is_empty() && !talk.windows(3).any(|three| three == [false; 3]),
            "the pods stopped talking: {talk:?}"
        );
        let after = self.containers();
        let restarted = before.iter().filter(|(pod, ids)| after.get(*pod) != Some(ids)).map(|(pod, _)| pod);
        let needless: Vec<_> = restarted.filter(|pod| !may_restart.iter().any(|name| pod.starts_with(name))).collect();
        assert!(needless.is_empty(), "{what} has restarted {needless:?}");
        result
    }

    /// Whether each of the talker's requests was answered.
    fn talk(&self) -> Vec<bool> {
        self.lab
            .kubectl_until("the talker's log is read", &["logs", "talker"], |_| true)
            .lines()
            .map(|it| it == "yes")
            .collect()
    }

    /// The running containers of each pod. The API would show those of a static pod late, so containerd is asked.
    fn containers(&self) -> BTreeMap<String, BTreeSet<String>> {
        let list = r#"cd /run/containerd/io.containerd.runtime.v2.task/k8s.io
            for id in *; do echo "$id $(grep -o 'sandbox-name":"[^"]*' "$id/config.json" | cut -d'"' -f3)"; done"#;
        let mut pods = BTreeMap::<String, BTreeSet<String>>::new();
        for host in self.lab.hosts() {
            for (id, pod) in self.lab.try_sh(host, list).stdout.lines().filter_map(|line| line.split_once(' ')) {
                pods.entry(pod.into()).or_default().insert(id.into());
            }
        }
        // The pods of the proof are on their way out when `up` ends.
        pods.retain(|pod, _| !pod.is_empty() && !pod.starts_with("quorate-proof"));
        assert!(pods.contains_key("talker"), "{pods:?}");
        pods
    }
}
