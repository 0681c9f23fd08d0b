#!/bin/sh
# Removes the files that Calico's pods write on a node. A new cluster would take them for a network that works.
rm -f /etc/cni/net.d/10-calico.conflist /etc/cni/net.d/calico-kubeconfig /opt/cni/bin/calico /opt/cni/bin/calico-ipam
rm -rf --one-file-system /etc/cni/net.d/calico-tls
