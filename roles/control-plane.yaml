# This file lists what a host of the Kubernetes control plane needs. See docs/preflight.md for the keys.
- minimum: { memory_mb: 1700, cores: 2 }
  tools: [ip, systemctl]

- when: kubernetes
  flows:
    - { from: [control-plane, worker], port: 6443 } # the API server
    - { from: [control-plane], port: 10250 } # the kubelet

- when: kubernetes-installed
  binds:
    - { port: 6443 }
    - { port: 10257 } # the controller manager
    - { port: 10259 } # the scheduler
