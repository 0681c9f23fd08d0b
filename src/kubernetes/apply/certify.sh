#!/bin/sh
# Has kubeadm issue the control plane's certificates and kubeconfigs that are missing, after removing those in the
# arguments. kubeadm keeps a file that exists, even if it has expired or lacks a name.
kubeadm() { /usr/local/bin/kubeadm "$@" --config=/etc/kubernetes/quorate/kubeadm.yaml >/dev/null; }
kubeadm config validate
cd /etc/kubernetes || exit
kubeconfigs="admin controller-manager scheduler"
if [ -e super-admin.conf ]; then kubeconfigs="$kubeconfigs super-admin"; fi
rm -f -- "$@"
kubeadm init phase certs all
for name in $kubeconfigs; do kubeadm init phase kubeconfig "$name"; done
sync -f .
