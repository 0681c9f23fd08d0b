# This file lists what a member of etcd needs. See docs/preflight.md for the keys.
- minimum: { memory_mb: 512, disk_mb: 500 }
  advised: { memory_mb: 2000, cores: 2 }
  tools: [chmod, chown, dd, du, id, install, ip, journalctl, ln, mktemp, mv, stat, sync, systemctl, timeout]
  binds:
    - { port: etcd-client }
    - { port: etcd-peer }
    - { port: etcd-metrics }
  flows:
    - { from: [etcd], port: etcd-peer }
    - { from: [etcd, control-plane], port: etcd-client }

- when: calico-in-etcd
  flows:
    - { from: [worker], port: etcd-client }
