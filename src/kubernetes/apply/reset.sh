#!/bin/sh
# Removes the node's pods and kubeadm's files. Argument: the socket of the container runtime.
systemctl stop quorate-kubeadm.service 2>/dev/null || :
if [ -x /usr/local/bin/kubeadm ]; then
    # The skipped phase would empty /var/lib/etcd, even under an etcd that kubeadm does not run.
    /usr/local/bin/kubeadm reset --force --skip-phases=remove-etcd-member --cri-socket="$1" >/dev/null
fi
# Calico's pods write these, and a new cluster would take them for a network that works.
rm -f /etc/cni/net.d/10-calico.conflist /etc/cni/net.d/calico-kubeconfig
rm -rf /etc/cni/net.d/calico-tls
