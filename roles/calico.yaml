# This file lists what control-plane and worker hosts also need unless Calico is off. See docs/preflight.md for the
# keys.
- modules: { ip_set: IP_SET, nf_conntrack: NF_CONNTRACK, xt_set: NETFILTER_XT_SET }
  sysctls: { net.ipv4.ip_forward: "1" }

# Under Kubernetes these programs are not needed on the host, because Calico's image contains them.
- when: calico-on-hosts
  tools: [iptables, ipset]

- when: vxlan
  modules: { vxlan: VXLAN }
  binds:
    - { port: 4789, protocol: udp }
  flows:
    - { from: [control-plane, worker], port: 4789, protocol: udp }

- when: bgp
  binds:
    - { port: 179 }
  flows:
    - { from: [control-plane, worker], port: 179 }

- when: ipip
  modules: { ipip: NET_IPIP }
