# The least that survives the loss of a machine. SSH is set up as for `ssh 192.0.2.11`.
hosts:
  node1: { address: 192.0.2.11, roles: [etcd] }
  node2: { address: 192.0.2.12, roles: [etcd] }
  node3: { address: 192.0.2.13, roles: [etcd] }
