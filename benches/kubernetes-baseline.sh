#!/bin/bash
# kubernetes-baseline.sh ETCD_FOLDER SOURCE_FOLDER ADDRESS ADDRESS ADDRESS: the quickest way to Kubernetes by hand, as
# the user `ops`, on lab hosts that have the bridge network. All three run etcd and pods, and the first two are control
# planes. It checks nothing, and is done when the nodes, both API servers and CoreDNS are ready. It leaves `admin.conf`
# in the current folder.
set -euo pipefail

etcd=$1 source=$2 first=$3 second=$4 worker=$5
shift 2
kubeconfig=$PWD/admin.conf
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cd "$work"
pki=/etc/kubernetes/pki

remote() {
    ssh -o BatchMode=yes -o ControlMaster=auto -o ControlPersist=30 -o ControlPath="$work/%h.ssh" \
        -o Ciphers=aes128-gcm@openssh.com "ops@$1" sudo "${@:2}"
}

# side_by_side COMMAND...: each command is a string of words.
side_by_side() {
    local command job jobs=()
    for command; do
        $command &
        jobs+=($!)
    done
    for job in "${jobs[@]}"; do wait "$job"; done
}

certify() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 \
        -subj "/CN=${1##*/}" -keyout "$1.key" -out "$1.crt" "${@:2}" 2>/dev/null
}

certify_for_etcd() {
    certify "$1" -CA etcd-ca.crt -CAkey etcd-ca.key -addext basicConstraints=CA:FALSE -addext "subjectAltName=IP:$2"
}

make_shared_secrets() {
    mkdir shared
    for authority in etcd-ca shared/ca shared/front-proxy-ca; do certify "$authority"; done
    openssl ecparam -name prime256v1 -genkey -noout -out shared/sa.key
    openssl pkey -in shared/sa.key -pubout -out shared/sa.pub
}

# service ADDRESS NAME LINE...
service() {
    printf '%s\n' '[Install]' WantedBy=multi-user.target '[Service]' Restart=always "${@:3}" \
        >"$1/etc/systemd/system/$2.service"
}

describe_services() {
    local tls="cert-file=/etc/etcd/member.crt key-file=/etc/etcd/member.key trusted-ca-file=/etc/etcd/etcd-ca.crt"
    tls+=" client-cert-auth"
    certify_for_etcd "$1/etc/etcd/member" "$1"
    cp etcd-ca.crt "$1/etc/etcd/"
    service "$1" etcd Type=notify User=etcd StateDirectory=etcd \
        "ExecStart=/usr/local/bin/etcd --name=$1 --data-dir=/var/lib/etcd --initial-cluster=${peers%,} \\" \
        "--listen-peer-urls=https://$1:2380 --initial-advertise-peer-urls=https://$1:2380 \\" \
        "--listen-client-urls=https://$1:2379 --advertise-client-urls=https://$1:2379 \\" \
        "--${tls// / --} --peer-${tls// / --peer-}"
    service "$1" containerd Type=notify Delegate=yes KillMode=process TasksMax=infinity \
        ExecStart=/usr/local/bin/containerd
    service "$1" kubelet "ExecStart=/usr/local/bin/kubelet --node-ip=$1 --config=/var/lib/kubelet/config.yaml \\" \
        "--kubeconfig=/etc/kubernetes/kubelet.conf --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf"
    cat >"$1/etc/containerd/config.toml" <<TOML
version = 3
[plugins]
"io.containerd.cri.v1.images".pinned_images.sandbox = "$pause"
"io.containerd.cri.v1.runtime".containerd.runtimes.runc.options.SystemdCgroup = true
TOML
    echo 'net.ipv4.ip_forward = 1' >"$1/etc/sysctl.d/forward.conf"
}

describe_control_plane() {
    cp shared/* etcd-ca.crt "$1$pki/"
    certify_for_etcd "$1$pki/etcd-client" "$1"
    cat >"$1/etc/kubernetes/kubeadm.yaml" <<YAML
kind: InitConfiguration
apiVersion: kubeadm.k8s.io/v1beta4
localAPIEndpoint: { advertiseAddress: $1 }
nodeRegistration: { taints: [] }
bootstrapTokens: [{ token: $token }]
---
kind: ClusterConfiguration
apiVersion: kubeadm.k8s.io/v1beta4
kubernetesVersion: $version
encryptionAlgorithm: ECDSA-P256
controlPlaneEndpoint: $first
networking: { podSubnet: 10.244.0.0/16 }
etcd:
  external:
    endpoints: ["https://$first:2379", "https://$second:2379", "https://$worker:2379"]
    caFile: $pki/etcd-ca.crt
    certFile: $pki/etcd-client.crt
    keyFile: $pki/etcd-client.key
---
kind: KubeletConfiguration
apiVersion: kubelet.config.k8s.io/v1beta1
failCgroupV1: false
imageGCHighThresholdPercent: 100
evictionHard: { imagefs.available: 0%, nodefs.available: 0%, nodefs.inodesFree: 0% }
---
kind: KubeProxyConfiguration
apiVersion: kubeproxy.config.k8s.io/v1alpha1
conntrack: { maxPerCore: 0 }
YAML
}

# The worker is handed the cluster's CA, which is quicker than discovery by token.
describe_worker() {
    cat >"$1/etc/kubernetes/cluster.conf" <<YAML
kind: Config
apiVersion: v1
clusters:
  - cluster:
      server: https://$first:6443
      certificate-authority-data: $(openssl base64 -A -in shared/ca.crt)
YAML
    cat >"$1/etc/kubernetes/kubeadm.yaml" <<YAML
kind: JoinConfiguration
apiVersion: kubeadm.k8s.io/v1beta4
discovery:
  tlsBootstrapToken: $token
  file: { kubeConfigPath: /etc/kubernetes/cluster.conf }
YAML
}

# push ADDRESS FOLDER TAR_ARGUMENT...
push() { tar -c "${@:3}" | remote "$1" tar -x --no-same-owner --no-overwrite-dir -C "$2"; }

start_services() {
    mkdir -p "$1"/etc/{containerd,etcd,kubernetes/pki,sysctl.d,systemd/system} "$1/opt/cni/bin"
    describe_services "$1"
    if [ "$1" = "$worker" ]; then describe_worker "$1"; else describe_control_plane "$1"; fi
    tar -c --transform='s,^[a-z]*$,usr/local/bin/&,' -C "$work/$1" ./etc ./opt -C "$etcd" etcd -C "$source" containerd ctr |
        remote "$1" "sh -ec '
            tar -x --no-same-owner --no-overwrite-dir -C /; useradd -r etcd; chown etcd /etc/etcd/member.key
            sysctl -q -p /etc/sysctl.d/forward.conf; systemctl -q enable etcd containerd kubelet
            systemctl start --no-block etcd; systemctl start containerd'"
}

push_node_programs() { push "$1" /usr/local/bin -C "$source" kubeadm kubelet containerd-shim-runc-v2 runc; }

push_plugins() { push "$1" /opt/cni/bin -C "$source/cni" bridge host-local loopback; }

import_image() { remote "$1" ctr --namespace k8s.io images import --local - <"$source/images/$2.tar" >/dev/null; }

# Only the pods that come after the control plane's need these.
push_for_pods() { side_by_side "push_plugins $1" "import_image $1 "{kube-proxy,coredns,lab-probe}; }

# kubeadm ADDRESS VERB [PHASES_TO_SKIP]
kubeadm() {
    remote "$1" kubeadm "$2" --config=/etc/kubernetes/kubeadm.yaml --skip-phases="preflight${3:+,$3}" >"$1.log" 2>&1 ||
        { cat "$1.log" >&2 && false; }
}

kubectl() { "$source/kubectl" --kubeconfig="$kubeconfig" --cache-dir="$work/cache" "$@" >/dev/null; }

prepare_control_plane() {
    start_services "$1"
    side_by_side "push_node_programs $1" "import_image $1 "{pause,kube-apiserver,kube-controller-manager,kube-scheduler}
}

prepare_worker() { side_by_side "push_node_programs $worker" "import_image $worker pause" "push_for_pods $worker"; }

init_then_join() {
    side_by_side "kubeadm $first init show-join-command" prepare_worker
    (umask 077 && remote "$first" cat /etc/kubernetes/admin.conf >"$kubeconfig")
    kubeadm "$worker" join
}

peers=$(for address; do printf '%s=https://%s:2380,' "$address" "$address"; done)
token=b$(openssl rand -hex 3 | cut -c2-).$(openssl rand -hex 8)
side_by_side make_shared_secrets "remote $first true" "remote $second true" "remote $worker true" &
version=$("$source/kubeadm" version --output=short)
pause=$(tar -xOf "$source/images/pause.tar" index.json | grep -o '[^"]*/pause:[^"]*')
wait $!

side_by_side "prepare_control_plane $first" "prepare_control_plane $second" "start_services $worker"
# With the same CAs, the second control plane need not wait to join. It leaves what is cluster-wide to the first.
side_by_side init_then_join "push_for_pods $first" "push_for_pods $second" \
    "kubeadm $second init upload-config,bootstrap-token,addon,show-join-command"

worker_node=node/$(remote "$worker" hostname)
kubectl wait --timeout=200s --for=create "$worker_node"
side_by_side "kubectl wait --timeout=200s --for=condition=Ready nodes --all" \
    "kubectl wait --timeout=200s --for=condition=Available --namespace=kube-system deployment/coredns"
for address in "$first" "$second"; do
    curl --silent --show-error --fail --retry 200 --retry-delay 1 --retry-all-errors --cacert shared/ca.crt \
        "https://$address:6443/readyz" >/dev/null
done
