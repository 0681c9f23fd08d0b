#!/bin/sh
# demo.sh QUORATE [kubernetes]: boots the lab `demo` and has that binary make an etcd cluster of its three hosts, or a
# Kubernetes cluster on top of that.
set -eu

quorate=$(readlink -f "$1")
kind=${2:-etcd}
tools=$(dirname "$(readlink -f "$0")")/../tests/lab
layers=$("$tools/prepare.sh")
etcd=$(readlink -f "${QUORATE_TEST_ETCD:-${layers%%/settings-*}/etcd-forky}")

set_up_etcd() {
    cat >"$lab/work/inventory.yaml" <<'INVENTORY'
name: demo
ssh:
  user: ops
hosts:
  node1: { address: 192.0.2.11, roles: [etcd] }
  node2: { address: 192.0.2.12, roles: [etcd] }
  node3: { address: 192.0.2.13, roles: [etcd] }
etcd:
  source: ./etcd
INVENTORY
}

set_up_kubernetes() {
    "$tools/lab.sh" bridge-network demo
    ln -s "$kubernetes/kubectl" "$lab/home/bin/kubectl"
    ln -s "$kubernetes" "$lab/work/kubernetes"
    cat >"$lab/work/inventory.yaml" <<'INVENTORY'
name: demo
ssh:
  user: ops
hosts:
  node1: { address: 192.0.2.11, roles: [etcd, control-plane, worker] }
  node2: { address: 192.0.2.12, roles: [etcd, control-plane, worker] }
  node3: { address: 192.0.2.13, roles: [etcd, worker] }
etcd:
  source: ./etcd
# The demo cannot pull Calico's images, so its hosts come with a pod network of bridges.
calico:
  mode: "off"
kubernetes:
  install: true
  source: ./kubernetes
  # Real hosts need none of the rest. These hosts share the kernel and the disk of your machine.
  ignore_preflight: [SystemVerification]
  config:
    KubeletConfiguration:
      failCgroupV1: false
      imageGCHighThresholdPercent: 100
      evictionHard: { imagefs.available: 0%, nodefs.available: 0%, nodefs.inodesFree: 0% }
    KubeProxyConfiguration:
      conntrack: { maxPerCore: 0 }
INVENTORY
}

suggest_etcd() {
    cat <<'COMMANDS'
    eval "$(quorate env)"
    etcdctl put greeting hello
    ssh ops@node2 sudo systemctl stop etcd
    quorate status
    quorate up
COMMANDS
}

suggest_kubernetes() {
    cat <<'COMMANDS'
    quorate kubeconfig >admin.conf
    export KUBECONFIG=$PWD/admin.conf
    kubectl get nodes --output=wide
    kubectl get pods --all-namespaces
    kubectl run hello --image=localhost/lab-probe:1 --restart=Never --rm --attach -- echo hello
COMMANDS
}

set -- 3
if [ "$kind" = kubernetes ]; then
    kubernetes=${QUORATE_TEST_KUBERNETES:-$("$tools/prepare.sh" kubernetes)}
    if [ -z "$kubernetes" ]; then
        echo "error: this demo takes Kubernetes from conda-forge: put micromamba in /usr/local/bin, and run it again" >&2
        exit 1
    fi
    kubernetes=$(readlink -f "$kubernetes")
    set -- --kubernetes 3
fi

if "$tools/lab.sh" list | grep -qx demo; then echo "Removing the earlier demo."; fi
"$tools/lab.sh" down demo
echo "Booting three hosts."
lab=$("$tools/lab.sh" up demo "$@")
trap '[ $? -eq 0 ] || echo "The hosts are still there: look with make demo-shell, remove them with make demo-down." >&2' EXIT

mkdir "$lab/home/bin"
ln -s "$quorate" "$lab/home/bin/quorate"
ln -s "$etcd/etcdctl" "$lab/home/bin/etcdctl"
ln -s "$etcd" "$lab/work/etcd"
if [ "$kind" = kubernetes ]; then set_up_kubernetes; else set_up_etcd; fi

for command in up status; do
    printf '\n$ quorate %s\n' "$command"
    "$tools/lab.sh" controller demo quorate "$command"
done

cat <<HELP

The cluster runs in a network of its own. To play with it, open a shell on its controller:

  make demo-shell
$(if [ "$kind" = kubernetes ]; then suggest_kubernetes; else suggest_etcd; fi)
    exit

To remove it:

  make demo-down
HELP
