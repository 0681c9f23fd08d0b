# This file lists what control-plane and worker hosts also need where quorate installs Kubernetes. See docs/preflight.md
# for the keys.
- tools: [cp, dd, du, getent, logger, losetup, mount, nsenter, ss, sync, systemd-run, systemd-socket-activate, timeout, unshare]
  modules: { nf_conntrack: NF_CONNTRACK, overlay: OVERLAY_FS }
  binds:
    - { port: 10250 } # the kubelet
    - { port: 10248 } # the kubelet's health check

- when: api-proxy
  binds:
    - { port: 7445 }
