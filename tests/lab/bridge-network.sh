#!/bin/sh
# bridge-network.sh INDEX INDEX=ADDRESS...: runs inside the host with the first index, and gives it a pod network that
# outlasts a reboot. The pods of host I live in 10.244.I.0/24. The CNI plugins are left for the installer to bring.
set -eu

own=$1
shift

mkdir -p /etc/cni/net.d /etc/lab
cat >/etc/cni/net.d/10-lab.conflist <<JSON
{
  "cniVersion": "1.0.0",
  "name": "lab",
  "plugins": [
    {
      "type": "bridge",
      "bridge": "cni0",
      "isDefaultGateway": true,
      "hairpinMode": true,
      "ipam": { "type": "host-local", "subnet": "10.244.$own.0/24", "dataDir": "/run/lab/pod-addresses" }
    }
  ]
}
JSON

for host; do
    [ "${host%=*}" = "$own" ] || echo "route replace 10.244.${host%=*}.0/24 via ${host#*=}"
done >/etc/lab/pod-routes

# A packet is forwarded to a Service's address only while kube-proxy has no rule for it yet. Connection tracking would
# keep that connection untranslated until it times out, so it is reset, and the client makes a new one.
cat >/etc/lab/pod-rules <<'RULES'
table ip lab-pods
flush table ip lab-pods
table ip lab-pods {
    chain forward {
        type filter hook forward priority filter
        ip daddr 10.96.0.0/12 reject with tcp reset
    }
}
RULES

cat >/etc/systemd/system/lab-pod-network.service <<'UNIT'
[Unit]
Description=Route to the pods of the lab's other hosts
Before=lab-ready.service containerd.service kubelet.service

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=ip -batch /etc/lab/pod-routes
ExecStart=nft --file /etc/lab/pod-rules

[Install]
WantedBy=multi-user.target
UNIT
systemctl --quiet enable lab-pod-network
systemctl restart lab-pod-network
