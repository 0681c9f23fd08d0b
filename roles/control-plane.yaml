# What a host of Kubernetes' control plane needs. The keys are described in docs/preflight.md.
- minimum: { memory_mb: 1700, cores: 2 }
  tools: [ip, systemctl]

- when: kubernetes
  flows:
    - { from: [control-plane, worker], port: 6443 } # the API server
    - { from: [control-plane], port: 10250 } # the kubelet
