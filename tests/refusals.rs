//! What `quorate up` refuses to do, and that it then changes nothing.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    thread,
};

use rustix::process::Signal;

use crate::lab::{Etcd, Lab, Run, eventually};

const THREE: [&str; 3] = ["node1", "node2", "node3"];

#[track_caller]
fn refused(lab: &Lab, args: &[&str], code: i32, id: &str) -> Run {
    let before = lab.fingerprints(&lab.hosts());
    let run = lab.quorate(&[args, &["--json"]].concat()).exits(code);
    let json = run.json();
    assert!(json["ok"] == false && json["changed"] == false && json["error"]["id"] == id, "{run}");
    lab.assert_unchanged(&before);
    run
}

fn failed_checks(run: &Run) -> Vec<String> {
    let json = run.json();
    let failed = json["checks"].as_array().unwrap().iter().filter(|check| check["status"] == "fail");
    let mut failed: Vec<_> =
        failed.map(|check| format!("{} {}", check["id"], check["host"]).replace('"', "")).collect();
    failed.sort();
    failed.dedup();
    failed
}

#[test]
fn a_foreign_unit_or_foreign_data_is_left_alone_but_a_drop_in_is_not_foreign() {
    let lab = Lab::new(3);
    lab.inventory(&THREE, "");
    lab.put("node1", "/usr/lib/systemd/system/etcd.service", "[Service]\nExecStart=/usr/bin/etcd\n");
    lab.put("node2", "/var/lib/etcd/member/snap/db", "precious");
    lab.put("node3", "/etc/systemd/system/etcd.service.d/mine.conf", "[Service]\nLimitNOFILE=50000\n");
    lab.sh("node3", "mkdir -p /var/lib/etcd/lost+found");
    assert_eq!(failed_checks(&refused(&lab, &["up"], 3, "preflight")), ["existing node1", "existing node2"]);
    refused(&lab, &["up", "--ignore", "existing"], 3, "existing");

    lab.inventory(&["node3"], "");
    lab.quorate(&["up"]).success();
    assert_eq!(lab.sh("node3", "systemctl show -p LimitNOFILE etcd"), "LimitNOFILE=50000");
}

#[test]
fn neither_a_lost_state_folder_nor_lost_data_leads_to_a_new_cluster() {
    let lab = Lab::new(3);
    lab.inventory(&THREE, "");
    lab.quorate(&["up"]).success();

    lab.controller_sh("mv .quorate elsewhere");
    refused(&lab, &["up"], 4, "other-ca").says("--take-over");
    assert!(!lab.path(".quorate").exists());
    lab.assert_healthy(3);
    lab.controller_sh("mv elsewhere .quorate");

    let state = lab.read(".quorate/lab/state.json");
    lab.write(".quorate/lab/state.json", state.replace("\"format\": 1", "\"format\": 2"));
    refused(&lab, &["up"], 4, "state").says("format 2");
    lab.write(".quorate/lab/state.json", state);

    // Two members without data have a majority of the old list, and every file that they need to found a cluster.
    let lose_data = |host| {
        lab.sh(host, "systemctl stop etcd && rm -r /var/lib/etcd/member");
        lab.reboot(host);
        eventually("the unit refuses to start", || lab.sh(host, "journalctl -b -u etcd").contains("has no data"));
        lab.sh(host, "systemctl stop etcd; test ! -e /var/lib/etcd/member");
    };
    lose_data("node3");
    refused(&lab, &["up"], 4, "lost-data").says("quorate member replace node3");
    lose_data("node2");
    for host in ["node2", "node3"] {
        lab.try_sh(host, "systemctl start etcd").failure();
        lab.sh(host, "systemctl stop etcd; test ! -e /var/lib/etcd/member");
    }
    refused(&lab, &["up"], 4, "no-quorum").says("restore --from-member node1");

    lose_data("node1");
    refused(&lab, &["up"], 4, "data-gone").says("quorate restore");
    THREE.iter().for_each(|host| lab.wipe(host));
    refused(&lab, &["up"], 4, "data-gone");
}

#[test]
fn a_second_operator_is_refused_while_the_first_is_at_work() {
    let lab = Lab::new(3);
    lab.inventory(&THREE, "");
    let mut first = lab.spawn_quorate(&["up"]);
    assert!(first.wait_for_line(|line| line.contains("start etcd")));
    first.signal(Signal::STOP);
    let second = lab.quorate(&["up", "--json", "--state-dir", "another"]);
    first.signal(Signal::CONT);
    assert_eq!(second.fails_with(4, "locked", &["quorate up", &first.id().to_string()]).json()["changed"], false);
    assert!(!lab.path("another").exists());
    first.wait().success();
    lab.assert_replicates(&THREE);
}

#[test]
fn a_download_is_installed_only_with_the_right_checksum() {
    let lab = Lab::new(1);
    let version = Etcd::Default.version();
    let arch = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let name = format!("etcd-v{version}-linux-{arch}");
    let programs = Etcd::Default.folder().display().to_string();
    lab.controller_sh(&format!(
        "mkdir -p mirror/v{version} && cd mirror/v{version}
         tar -c -C {programs} --transform 's,^,{name}/,' etcd etcdctl | gzip -1 >{name}.tar.gz
         sha256sum {name}.tar.gz >right && tr 0-4 5-9 <right | cut -c1-64 | sed 's/$/  {name}.tar.gz/' >SHA256SUMS"
    ));
    let listener = lab.on_controller(|| TcpListener::bind("127.0.0.1:0").unwrap()).join().unwrap();
    let (url, mirror) = (format!("http://{}", listener.local_addr().unwrap()), lab.path("mirror"));
    thread::spawn(move || {
        for mut client in listener.incoming().flatten().take(8) {
            let head: Vec<String> =
                BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let body = std::fs::read(mirror.join(&head[0].split(' ').nth(1).unwrap()[1..])).unwrap();
            write!(client, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
            client.write_all(&body).unwrap();
        }
    });
    lab.inventory(&["node1"], &format!("etcd: {{ version: {version}, source: '{url}' }}"));
    refused(&lab, &["up"], 4, "checksum");

    lab.controller_sh(&format!("cd mirror/v{version} && mv right SHA256SUMS"));
    lab.quorate(&["up"]).success();
    lab.etcdctl(&["node1"], &["endpoint", "status"]).success().says(&version);
}

#[test]
fn releases_that_lose_data_are_refused() {
    let lab = Lab::new(1);
    lab.inventory(&["node1"], "etcd: { version: 3.5.2 }");
    assert_eq!(failed_checks(&refused(&lab, &["up"], 3, "preflight")), ["etcd-version null"]);
}
