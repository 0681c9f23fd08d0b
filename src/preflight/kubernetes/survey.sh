#!/bin/sh
# Prints the facts for Kubernetes' checks: cgroups, the resolver, an existing containerd, and the way to the registries.
# Arguments: the folder for programs, and the servers to connect to, each as HOST:PORT.
bin=$1
shift
section() { printf '\n==> %s <==\n' "$1"; }

section cgroup-file-system
stat -f -c %T /sys/fs/cgroup 2>/dev/null || :

section unreachable-servers
for server; do
    address=${server%:*}
    address=${address#\[}
    timeout 3 logger --tcp --server "${address%\]}" --port "${server##*:}" </dev/null 2>/dev/null || echo "$server" &
done
wait

section files-in-the-way
for program in kubeadm kubelet kubectl containerd containerd-shim-runc-v2 ctr runc; do
    if [ -e "$bin/$program" ]; then echo "$bin/$program"; fi
done
if [ -e /etc/containerd/config.toml ]; then echo /etc/containerd/config.toml; fi

section containerd-unit
systemctl show -p LoadState,Environment containerd.service 2>/dev/null || :
if command -v containerd >/dev/null; then
    section containerd-version
    containerd --version 2>&1 || :
    section containerd-config
    containerd config dump 2>&1 || :
fi

echo
tail -vn+1 -- /sys/fs/cgroup/cgroup.controllers /proc/cgroups /etc/resolv.conf /run/systemd/resolve/resolv.conf \
    /etc/kubernetes/quorate/node.json 2>/dev/null || :
