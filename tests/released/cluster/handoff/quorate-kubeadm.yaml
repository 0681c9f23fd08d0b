# Written by quorate, and again when the members change. For settings of your own, use a copy.
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
controlPlaneEndpoint: "192.0.2.11:6443"
etcd:
  external:
    endpoints:
      - "https://192.0.2.11:2379"
      - "https://192.0.2.12:2379"
      - "https://192.0.2.13:2379"
    caFile: /etc/kubernetes/pki/etcd/ca.crt
    certFile: /etc/kubernetes/pki/apiserver-etcd-client.crt
    keyFile: /etc/kubernetes/pki/apiserver-etcd-client.key
networking:
  podSubnet: "10.244.0.0/16"
