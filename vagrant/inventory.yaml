# The machines of the Vagrantfile. SSH finds them by name in what `vagrant ssh-config` prints.
# `ip` is given because under VirtualBox every machine has the same address on its first interface.
name: vagrant
hosts:
  node1: { ip: 192.168.56.11, roles: [etcd] }
  node2: { ip: 192.168.56.12, roles: [etcd] }
  node3: { ip: 192.168.56.13, roles: [etcd] }
  # node4: { ip: 192.168.56.14, roles: [etcd] }
# kubernetes.yaml can carry on from this cluster, and `kubeadm reset` would empty the usual /var/lib/etcd.
etcd: { data_dir: /var/lib/quorate-etcd }
