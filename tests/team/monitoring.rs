//! Metrics and alerts as promtool reads them, and a support bundle without secrets.

use serde_json::Value;

use super::{one_member, text};
use crate::lab::{Lab, PASSWORD, QUORATE, Run};

const FOLDER: &str = ".quorate/lab/handoff/prometheus";

/// Fetches the first target of the scrape config, with the files that the config names.
fn scrape(lab: &Lab) -> String {
    lab.controller_sh(&format!("promtool check config {FOLDER}/scrape.yaml"));
    let job =
        serde_yaml::from_str::<Value>(&lab.read(format!("{FOLDER}/scrape.yaml"))).unwrap()["scrape_configs"][0].clone();
    let files = [("cacert", "ca_file"), ("cert", "cert_file"), ("key", "key_file")];
    let files = files.iter().filter_map(|(flag, key)| Some(format!("--{flag} {} ", job["tls_config"][key].as_str()?)));
    let (scheme, target) = (job["scheme"].as_str().unwrap_or("http"), text(&job["static_configs"][0]["targets"][0]));
    lab.controller_sh(&format!(
        "cd {FOLDER}; curl -fsS --noproxy '*' {}{scheme}://{target}/metrics",
        files.collect::<String>()
    ))
}

#[test]
fn prometheus_accepts_the_metrics_the_scrape_config_and_the_alerts() {
    let lab = one_member("etcd: { auth: true }");
    lab.install_promtool();
    let (of_etcd, alerts) = (scrape(&lab), lab.read(format!("{FOLDER}/alerts.yaml")));
    let etcdctl = ["--cacert=ca.crt", "--cert=prometheus.crt", "--key=prometheus.key"]
        .map(|flag| flag.replace('=', &format!("={FOLDER}/")));
    Run::of(lab.bare_etcdctl().args(etcdctl).args(["--endpoints", &lab.endpoint("node1"), "get", "key"])).failure();
    // A cluster of one has no peers.
    let used = alerts.split(['(', ' ', '{']).filter(|word| word.starts_with("etcd_") && word.matches('_').count() > 2);
    for metric in used.filter(|metric| !metric.contains("peer")) {
        assert!(of_etcd.contains(&format!("\n{metric}")), "etcd has no {metric}");
    }
    lab.write(
        "alerts-test.yaml",
        format!(
            r#"{{ rule_files: [{FOLDER}/alerts.yaml], tests: [{{ interval: 1m, input_series: [
                {{ series: 'up{{etcd_cluster="lab", host="a"}}', values: 1x9 }},
                {{ series: 'up{{etcd_cluster="lab", host="b"}}', values: 1x4 0x4 }},
                {{ series: 'up{{etcd_cluster="lab", host="c"}}', values: 0x9 }}],
              alert_rule_test: [{{ eval_time: 4m, alertname: EtcdNoQuorum }}, {{ eval_time: 8m, alertname: EtcdNoQuorum,
                exp_alerts: [{{ exp_labels: {{ etcd_cluster: lab, severity: critical }},
                  exp_annotations: {{ summary: "No majority of lab answers. Run `quorate status`." }} }}] }}] }}] }}"#
        ),
    );
    lab.controller_sh("promtool test rules alerts-test.yaml");

    lab.amend_inventory("etcd: { metrics_port: 2381 }");
    lab.quorate(&["up", "--yes"]).success().says(FOLDER);
    assert!(
        scrape(&lab).contains("etcd_server_has_leader 1")
            && lab.read(format!("{FOLDER}/scrape.yaml")).contains(":2381")
    );

    let member = lab.assert_healthy(1)["members"][0].clone();
    assert!(
        member["wal_fsync_p99_seconds"].as_f64().unwrap() > 0.0 && member["quota_bytes"] == 2_u64 << 30,
        "{member:#}"
    );
    let metrics = |code: i32| {
        let metrics = lab.quorate(&["status", "--format", "prometheus"]).exits(code).stdout;
        Run::with_input(lab.controller("promtool").args(["check", "metrics"]), &metrics).success();
        metrics
    };
    assert!(metrics(0).contains("\nquorate_member_leader{cluster=\"lab\",host=\"node1\"} 1\n"));
    lab.sh("node1", "systemctl stop etcd");
    let down = metrics(1);
    assert!(
        down.contains("\nquorate_healthy{cluster=\"lab\"} 0\n") && down.contains("id=\"stopped\",host=\"node1\""),
        "{down}"
    );
}

#[test]
fn a_support_bundle_has_the_evidence_and_no_key_or_password() {
    let lab = Lab::new(2);
    lab.inventory(
        &["node1"],
        "{ ssh: { user: pw }, etcd: { auth: true }, hosts: { node1: { roles: [etcd, control-plane] } } }",
    );
    let quorate =
        |words: &str| Run::of(lab.controller(QUORATE).env("QUORATE_SUDO_PASSWORD", PASSWORD).args(words.split(' ')));
    quorate("up").success();
    quorate("certs issue app --prefix=/app/ --password").success();
    lab.etcdctl(&["node1"], &["put", "/app/key", "planted-in-etcd"]).success();
    let leak = "[Service]\nEnvironment=AWS_SECRET_ACCESS_KEY=planted-in-a-unit https_proxy=http://me:planted-in-a-url@192.0.2.1\n\
                ExecStartPre=/bin/cat /etc/etcd/pki/peer.key\n";
    lab.put("node1", "/etc/systemd/system/etcd.service.d/leak.conf", leak);
    lab.put(
        "node1",
        "/etc/containerd/config.toml",
        "  auth = \"planted-in-base64\"\n  Authorization = [\"Basic planted-in-a-header\"]\n",
    );
    lab.sh("node1", "systemctl daemon-reload; systemctl restart etcd; journalctl --sync");
    lab.amend_inventory("{ etcd: { source: 'https://me:planted-in-the-inventory@192.0.2.1/' }, hosts: { node2: { address: 192.0.2.12, roles: [etcd] } } }");
    lab.sh("node2", "systemctl stop ssh");

    quorate("support-bundle bundle.tar.gz").success().warns(&["node2"]);
    quorate("support-bundle bundle.tar.gz --json").fails_with(2, "file-exists", &[]);
    lab.controller_sh("mkdir bundle; tar xzf bundle.tar.gz -C bundle --strip-components=1");
    for (file, content) in [
        ("status.txt", "leak.conf"),
        ("history.json", "certs issue app"),
        ("hosts/node1/facts.txt", "Debian"),
        ("hosts/node1/files/etc/etcd/etcd.yaml", "listen-peer-urls"),
        ("hosts/node1/journal/etcd.txt", "ready to serve client requests"),
        ("hosts/node1/metrics.txt", "etcd_server_has_leader 1"),
        ("hosts/node2/error.txt", "192.0.2.12"),
    ] {
        assert!(lab.read(format!("bundle/{file}")).contains(content), "{file} lacks {content}");
    }
    let keys = lab.controller_sh("cat $(find .quorate -name '*.key') app.key app.password")
        + "\n"
        + &lab.sh("node1", "cat $(find /etc -name '*.key')");
    let secrets = keys.lines().filter(|line| line.len() > 20 && !line.starts_with("-----")).chain([
        PASSWORD,
        "planted-in",
        "PRIVATE KEY",
    ]);
    lab.write("secrets", secrets.collect::<Vec<_>>().join("\n"));
    lab.try_controller_sh("grep -rFf secrets bundle").exits(1);
}
