# Written by quorate. Copy this file to the host, put in the values that `kubeadm init` printed for the words in capitals,
# and run `kubeadm join --config FILE`.
apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
discovery:
  bootstrapToken:
    apiServerEndpoint: {{ endpoint | yaml }}
    token: TOKEN
    caCertHashes: ["sha256:HASH"]
{%- if control_plane %}
controlPlane:
  certificateKey: CERTIFICATE_KEY
  localAPIEndpoint:
    advertiseAddress: {{ ip | yaml }}
{%- endif %}
nodeRegistration:
  kubeletExtraArgs:
    - name: node-ip
      value: {{ ip | yaml }}
