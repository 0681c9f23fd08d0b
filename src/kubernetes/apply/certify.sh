#!/bin/sh
# Has kubeadm issue the API server's certificate again. With the argument `true`, it does so for all certificates and
# kubeconfigs of the control plane. kubeadm keeps a file that exists, even if it has expired or lacks a name.
kubeadm() { command kubeadm "$@" --config=/etc/kubernetes/quorate/kubeadm.yaml >/dev/null; }
kubeadm config validate
cd /etc/kubernetes || exit
rm -f pki/apiserver.crt pki/apiserver.key
if [ "$1" = true ]; then rm -f pki/apiserver-kubelet-client.* pki/front-proxy-client.*; fi
kubeadm init phase certs all
if [ "$1" = true ]; then
    # The kubeconfigs are never away, because a kubelet would put an empty file in the place of one that a pod mounts.
    new=/etc/kubernetes/quorate/kubeconfigs
    rm -rf "$new"
    install -d -m 700 "$new"
    for name in admin controller-manager scheduler super-admin; do
        if [ "$name" != super-admin ] || [ -e super-admin.conf ]; then
            kubeadm init phase kubeconfig "$name" --kubeconfig-dir="$new"
        fi
    done
    sync -d "$new"/*.conf
    mv -f "$new"/*.conf .
    rmdir "$new"
fi
sync -f .
