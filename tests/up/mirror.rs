//! A mirror of etcd's releases on a lab host, which wants a login.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::{fs, thread};

use crate::lab::{Etcd, Lab};

/// This is `ops:s3cret` in base64.
const LOGIN: &str = "Basic b3BzOnMzY3JldA==";

/// Packs the default etcd into the controller's folder `mirror`, and serves that folder from the address of `host`.
/// Returns the inventory's settings for the mirror.
pub fn serve(lab: &Lab, host: &str) -> String {
    let (version, arch) = (Etcd::Default.version(), if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" });
    let name = format!("etcd-v{version}-linux-{arch}");
    lab.controller_sh(&format!(
        "mkdir -p mirror/v{version} && cd mirror/v{version}
         tar -c -C {} --transform 's,^,{name}/,' etcd etcdctl etcdutl | gzip -1 >{name}.tar.gz
         sha256sum {name}.tar.gz >SHA256SUMS",
        Etcd::Default.folder().display()
    ));
    let (ip, folder) = (lab.ip(host).to_owned(), lab.path("mirror"));
    let listener = lab.on_host(host, move || TcpListener::bind((ip, 0)).unwrap()).join().unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or("/");
            let (status, body) = match fs::read(folder.join(&path[1..])) {
                _ if !head.iter().any(|line| line.ends_with(LOGIN)) => (401, Vec::new()),
                Ok(body) => (200, body),
                Err(_) => (404, Vec::new()),
            };
            let head =
                format!("HTTP/1.1 {status} Answer\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
            // A probe hangs up before the body.
            thread::spawn(move || client.write_all(head.as_bytes()).and_then(|()| client.write_all(&body)));
        }
    });
    format!("etcd: {{ version: {version}, source: 'http://ops:s3cret@{address}' }}")
}
