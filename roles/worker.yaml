# This file lists what a host that runs workloads needs. See docs/preflight.md for the keys.
- minimum: { memory_mb: 1000 }
  tools: [ip, systemctl]

- when: kubernetes
  flows:
    - { from: [control-plane], port: 10250 } # the kubelet
