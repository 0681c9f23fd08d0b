# etcd on machines of its own, behind a bastion, for a Kubernetes cluster with Calico.
name: prod
ssh:
  user: ops
  bastion: gate@jump.example.com
hosts:
  etcd1: { address: 192.0.2.11, roles: [etcd] }
  etcd2: { address: 192.0.2.12, roles: [etcd] }
  etcd3: { address: 192.0.2.13, roles: [etcd] }
  control1: { address: 192.0.2.21, roles: [control-plane] }
  control2: { address: 192.0.2.22, roles: [control-plane] }
  worker1: { address: 192.0.2.31, roles: [worker] }
  worker2: { address: 192.0.2.32, roles: [worker] }
etcd:
  metrics_port: 2381
  config: { quota-backend-bytes: 8589934592 }
  backup: { every: 6h, keep: 28 }
calico:
  pod_cidr: 10.244.0.0/16
kubernetes:
  endpoint: api.example.com:6443
preflight:
  flows:
    - { from: control-plane, to: worker, port: 8443 }
