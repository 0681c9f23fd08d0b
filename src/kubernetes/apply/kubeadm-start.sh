#!/bin/sh
# Starts kubeadm in a unit, unless an earlier run has already done so. Arguments: kubeadm's command and options.
folder=/etc/kubernetes/quorate
if systemctl --quiet is-active quorate-kubeadm.service || [ -e "$folder/joined" ]; then exit 0; fi
# A kubelet that has its kubeconfig has joined, and kubeadm would refuse its name the second time.
if [ "$1" = join ] && [ -e /etc/kubernetes/kubelet.conf ]; then
    rm -f "$folder/discovery.conf" /etc/kubernetes/bootstrap-kubelet.conf
    systemctl start kubelet.service
    exec touch "$folder/joined"
fi
systemctl stop kubelet.service
# kubeadm would keep these files of an attempt that failed, even if they name another address or are cut short.
if [ "$1" = init ]; then
    cd /etc/kubernetes || exit
    rm -f admin.conf super-admin.conf kubelet.conf controller-manager.conf scheduler.conf \
        pki/apiserver.* pki/apiserver-kubelet-client.* pki/front-proxy-client.*
    if [ -e "$folder/discovery.conf" ]; then mv "$folder/discovery.conf" kubelet.conf; fi
fi
# The images and kubeadm's files must be on disk before the node counts as joined.
# shellcheck disable=SC2016 # The inner shell expands the variables.
run='exec >/run/quorate-kubeadm.log 2>&1
sync -f /var/lib/containerd &
kubeadm "$@" --config="$FOLDER/kubeadm.yaml" && wait && sync -f /etc/kubernetes /var/lib/kubelet && touch "$FOLDER/joined"
rm -f "$FOLDER/discovery.conf"
sync -d "$FOLDER"'
printf '%s\n' "$run" >/run/quorate-kubeadm.sh
systemd-run --quiet --collect --unit=quorate-kubeadm --property=TimeoutStopSec=2 \
    --setenv=PATH="$PATH" --setenv=FOLDER="$folder" sh /run/quorate-kubeadm.sh "$@"
