//! A TCP proxy that holds every byte back for a while, in both directions, without limiting the bandwidth.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use crate::lab::Lab;

/// Writes an inventory in which these members are reached through proxies, and accepts the host keys at those ports.
pub fn put_members_behind_proxies(lab: &Lab, members: &[&str], round_trip: Duration) {
    let through_proxy = |host: &&str| {
        let port = in_front_of(lab, host, round_trip);
        format!("{host}: {{ address: 127.0.0.1, ip: {}, ssh: {{ port: {port} }} }}", lab.ip(host))
    };
    lab.inventory(members, &format!("hosts: {{ {} }}", Vec::from_iter(members.iter().map(through_proxy)).join(", ")));
    lab.quorate(&["status", "--accept-new-host-keys"]).says("no-cluster");
}

/// Puts a proxy on the controller's loopback in front of a host's sshd, and returns its port.
fn in_front_of(lab: &Lab, host: &str, round_trip: Duration) -> u16 {
    let listener = lab.on_controller(|| TcpListener::bind("127.0.0.1:0").unwrap()).join().unwrap();
    let (port, sshd) = (listener.local_addr().unwrap().port(), format!("{}:22", lab.ip(host)));
    lab.on_controller(move || {
        for client in listener.incoming().flatten().take(8) {
            // The handshake that the client has just been spared.
            thread::sleep(round_trip);
            let server = TcpStream::connect(&sshd).unwrap();
            relay(client.try_clone().unwrap(), server.try_clone().unwrap(), round_trip / 2);
            relay(server, client, round_trip / 2);
        }
    });
    port
}

fn relay(mut from: TcpStream, mut to: TcpStream, delay: Duration) {
    to.set_nodelay(true).unwrap();
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 18];
        while let Ok(size @ 1..) = from.read(&mut buffer) {
            let _ = sender.send((Instant::now() + delay, buffer[..size].to_vec()));
        }
    });
    thread::spawn(move || {
        for (due, bytes) in receiver {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            let _ = to.write_all(&bytes);
        }
        let _ = to.shutdown(Shutdown::Write);
    });
}
