# Written by quorate: edits here are undone. Build on it with a kustomization of your own.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- https://raw.githubusercontent.com/projectcalico/calico/v3.32.1/manifests/calico-etcd.yaml
patches:
- patch: |
    apiVersion: v1
    kind: ConfigMap
    metadata:
      name: calico-config
      namespace: kube-system
    data:
      calico_backend: vxlan
      veth_mtu: '1450'
      etcd_endpoints: https://192.0.2.11:2379,https://192.0.2.12:2379,https://192.0.2.13:2379
      etcd_ca: /calico-secrets/etcd-ca
      etcd_cert: /calico-secrets/etcd-cert
      etcd_key: /calico-secrets/etcd-key
- patch: |
    apiVersion: apps/v1
    kind: DaemonSet
    metadata:
      name: calico-node
      namespace: kube-system
      annotations:
        quorate/digest: 2448632b927a14a83a927187
        quorate/network: '{"datastore":"etcd","pool":"10.244.0.0/16","encapsulation":"vxlan"}'
    spec:
      template:
        metadata:
          annotations:
            quorate/digest: 2448632b927a14a83a927187
        spec:
          containers:
          - name: calico-node
            env:
            - name: CALICO_IPV4POOL_CIDR
              value: 10.244.0.0/16
            - name: CALICO_IPV4POOL_NAT_OUTGOING
              value: 'true'
            - name: CALICO_IPV4POOL_VXLAN
              value: Always
            - name: CALICO_IPV6POOL_CIDR
              value: none
            - name: CALICO_IPV6POOL_VXLAN
              value: Never
            - name: CALICO_IPV4POOL_IPIP
              value: Never
            - name: FELIX_IPV6SUPPORT
              value: 'false'
            - name: FELIX_USAGEREPORTINGENABLED
              value: 'false'
            - name: IP
              value: autodetect
            - name: IP6
              value: none
            - name: IP_AUTODETECTION_METHOD
              value: cidr=192.0.2.0/24
            livenessProbe:
              exec:
                command:
                - /bin/calico-node
                - -felix-live
            readinessProbe:
              exec:
                command:
                - /bin/calico-node
                - -felix-ready
- patch: |
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: calico-kube-controllers
      namespace: kube-system
      annotations:
        quorate/digest: 2448632b927a14a83a927187
        quorate/network: '{"datastore":"etcd","pool":"10.244.0.0/16","encapsulation":"vxlan"}'
    spec:
      template:
        metadata:
          annotations:
            quorate/digest: 2448632b927a14a83a927187
        spec:
          containers:
          - name: calico-kube-controllers
            env:
            - name: COMPACTION_PERIOD
              value: '0'
secretGenerator:
- name: calico-etcd-secrets
  namespace: kube-system
  behavior: replace
  files:
  - etcd-ca=ca.crt
  - etcd-cert=calico.crt
  - etcd-key=calico.key
  options:
    disableNameSuffixHash: true
