# What a host that runs workloads needs. The keys are described in docs/preflight.md.
- minimum: { memory_mb: 1000 }
  tools: [ip, systemctl]

- when: kubernetes
  flows:
    - { from: [control-plane], port: 10250 } # the kubelet
