# The cluster that `quorate up` builds. Only `hosts` is required; the rest shows what else can be set.
# Paths are relative to this file. `quorate inventory` shows how it is read.

hosts:
  # Put your own machines here. Give the role etcd to one, three, five or seven of them.
  # Calico runs on those with the role control-plane or worker.
  node1: { address: 192.0.2.11, roles: [etcd] }
  node2: { address: 192.0.2.12, roles: [etcd] }
  node3: { address: 192.0.2.13, roles: [etcd] }
  # node4:
  #   roles: [control-plane, worker]
  #   address: node4.example.com      # where SSH goes; default: the host's name
  #   ip: 192.0.2.14                  # what etcd binds; default: found on the host
  #   advertise: 203.0.113.14         # what others dial; default: ip
  #   ssh: { port: 2222 }

# To take the hosts from an Ansible inventory, write `hosts_from: PATH` instead of `hosts`.

# name: prod                          # default: this file's name
# bin_dir: /opt/bin                   # default: /usr/local/bin, or /opt/bin where that cannot be used
# downloads: controller               # or hosts: each host fetches the releases itself

# ssh:                                # default: what `ssh HOST` would do
#   user: ops                         # root, or a user who may use sudo
#   port: 22
#   key: ~/.ssh/id_ed25519
#   bastion: gate@jump.example.com

# etcd:
#   version: 3.6.14
#   source: ./etcd-release            # a folder, a tarball or a mirror's URL; default: the official release
#   data_dir: /var/lib/etcd
#   client_port: 2379
#   peer_port: 2380
#   metrics_port: 2381                # plain HTTP, for Prometheus; default: none
#   auth: true                        # default for a new cluster: on when Calico keeps its data in etcd
#   config: { quota-backend-bytes: 8589934592 }
#   backup: { every: 6h, keep: 28, dir: /var/backups/etcd, then: /usr/local/bin/ship }

# pki:
#   ca_cert: ca.crt                   # your own root or intermediate; default: generated
#   ca_key: ca.key
#   sans: [etcd.example.com]          # further names in the members' certificates

# calico:
#   mode: kubernetes                  # or host, off
#   datastore: etcd                   # or kubernetes
#   pod_cidr: 10.244.0.0/16
#   encapsulation: vxlan              # or ipip, none
#   kubeconfig: admin.conf            # apply Calico, instead of only preparing it

# kubernetes:
#   install: true                     # go on to a cluster that runs pods; needs a control-plane host
#   version: 1.36.4
#   source: ./kubernetes              # a folder or a mirror's URL; default: the official releases
#   registry: registry.example.com    # a mirror of the images
#   endpoint: api.example.com:6443    # your load balancer; with `install`, none is needed
#   service_cidr: 10.96.0.0/12
#   config: { KubeletConfiguration: { maxPods: 200 } }

# preflight:
#   ignore: [swap:node3]
#   flows: [{ from: control-plane, to: worker, port: 8443 }]
