#!/bin/sh
# Prints a stamp of the installed etcd, its version, whether kubeadm and the marker of a Kubernetes node are there,
# whether an etcd runs where none of quorate's is, and whether files from before a change are still kept.
# It runs after bin_dir.sh. Arguments: the stamp whose version is known or `any`, then the paths of the kept configs.
stamp=none
# shellcheck disable=SC2154 # bin_dir.sh sets $bin.
if [ -x "$bin/etcd" ] && [ -x "$bin/etcdctl" ]; then stamp=$(stat -L -c '%i %s %y' -- "$bin/etcd"); fi
echo "$stamp"
case $stamp,$1 in
none,*) ;;
"$1,$1" | *,any) echo known ;;
*) ETCD_UNSUPPORTED_ARCH=arm64 timeout 10 "$bin/etcd" --version 2>/dev/null || : ;;
esac
if command -v kubeadm >/dev/null; then echo kubeadm; fi
if [ -e /etc/kubernetes/quorate/node.json ]; then echo installed-node; fi
if [ ! -e /etc/etcd/quorate.json ] && grep -qsx etcd /proc/[0-9]*/comm; then echo foreign-process; fi
shift
for kept in "$@" "$bin/etcd.previous" "$bin/etcdctl.previous" "$bin/etcdutl.previous"; do
    if [ -e "$kept" ]; then echo previous; fi
done
