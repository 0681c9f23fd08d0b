# Calico on plain hosts, without Kubernetes, from files that are already on the controller.
hosts:
  node1: { address: 192.0.2.11, roles: [etcd, worker] }
  node2: { address: 192.0.2.12, roles: [etcd, worker] }
  node3: { address: 192.0.2.13, roles: [etcd, worker] }
etcd:
  source: downloads/etcd-v3.6.14-linux-amd64.tar.gz
calico:
  mode: host
  source: downloads/calico
