#!/bin/sh
# Prints a stamp of the installed etcd, its version, whether kubeadm and the marker of a Kubernetes node are there,
# whether an etcd runs where none of quorate's is, and whether files from before a change are still kept.
# Arguments: the stamp whose version is known, the paths of etcd, etcdctl and etcdutl, then those of the kept files.
stamp=none
if [ -x "$2" ] && [ -x "$3" ]; then stamp=$(stat -L -c '%i %s %y' -- "$2"); fi
echo "$stamp"
if [ "$stamp" != none ] && [ "$stamp" != "$1" ]; then
    ETCD_UNSUPPORTED_ARCH=arm64 timeout 10 "$2" --version 2>/dev/null || :
fi
if command -v kubeadm >/dev/null; then echo kubeadm; fi
if [ -e /etc/kubernetes/quorate/node.json ]; then echo installed-node; fi
if [ ! -e /etc/etcd/quorate.json ] && grep -qsx etcd /proc/[0-9]*/comm; then echo foreign-process; fi
shift 4
for kept; do
    if [ -e "$kept" ]; then echo previous; fi
done
