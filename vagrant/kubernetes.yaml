# Kubernetes on the machines of the Vagrantfile. It has the name that inventory.yaml has, so the two share a state folder
# and this file can carry on from that one's etcd. etcd, Kubernetes and Calico all use each machine's `ip`.
name: vagrant
hosts:
  node1: { ip: 192.168.56.11, roles: [etcd, control-plane, worker] }
  node2: { ip: 192.168.56.12, roles: [etcd, control-plane, worker] }
  node3: { ip: 192.168.56.13, roles: [etcd, worker] }
  # node4: { ip: 192.168.56.14, roles: [worker] }
kubernetes: { install: true }
