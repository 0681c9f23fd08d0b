# Written by quorate. Change the inventory and run `quorate up`: edits here are undone.
name: "node2"
data-dir: "/var/lib/etcd"
listen-peer-urls: "https://192.0.2.12:2380"
listen-client-urls: "https://192.0.2.12:2379,https://127.0.0.1:2379"
initial-advertise-peer-urls: "https://192.0.2.12:2380"
advertise-client-urls: "https://192.0.2.12:2379"
logger: zap

# etcd reads these three only when it starts without data.
initial-cluster: "node1=https://192.0.2.11:2380,node2=https://192.0.2.12:2380,node3=https://192.0.2.13:2380"
initial-cluster-state: existing
initial-cluster-token: "187691be153a1b4a7afd014339f0b630"

client-transport-security:
  cert-file: /etc/etcd/pki/server.crt
  key-file: /etc/etcd/pki/server.key
  trusted-ca-file: /etc/etcd/pki/ca.crt
  client-cert-auth: true
# The peer port has no access control, so it has a CA of its own.
peer-transport-security:
  cert-file: /etc/etcd/pki/peer.crt
  key-file: /etc/etcd/pki/peer.key
  trusted-ca-file: /etc/etcd/pki/peer-ca.crt
  client-cert-auth: true

auto-compaction-mode: "periodic"
auto-compaction-retention: "8h"
enable-grpc-gateway: true
pre-vote: true
