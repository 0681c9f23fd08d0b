# Written by quorate, and again when the members change. For settings of your own, use a copy.
{%- if ip %}
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint:
  advertiseAddress: {{ ip | yaml }}
nodeRegistration:
  kubeletExtraArgs:
    - name: node-ip
      value: {{ ip | yaml }}
---
{%- endif %}
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
controlPlaneEndpoint: {{ endpoint | yaml }}
etcd:
  external:
    endpoints:
{%- for url in etcd.endpoints %}
      - {{ url | yaml }}
{%- endfor %}
    caFile: {{ etcd.ca }}
    certFile: {{ etcd.cert }}
    keyFile: {{ etcd.key }}
networking:
  podSubnet: {{ pool | yaml }}
{%- if service_cidr %}
  serviceSubnet: {{ service_cidr | yaml }}
{%- endif %}
{%- if node_mask %}
controllerManager:
  extraArgs:
    - name: node-cidr-mask-size-ipv{% if ipv6 %}6{% else %}4{% endif %}
      value: {{ node_mask | yaml }}
{%- endif %}
