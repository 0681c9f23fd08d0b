#!/bin/sh
# Prints how often the kubelet and each pod of the control plane have been restarted.
kubelet=$(systemctl show -p NRestarts,SubState kubelet.service)
case $kubelet in
*auto-restart*) kubelet=${kubelet#*NRestarts=} && echo "restarts kubelet/unit ${kubelet%%[!0-9]*}" ;;
esac
# The kubelet names each log after the number of restarts before it.
for log in /var/log/pods/kube-system_kube-*/kube-*/*.log; do
    folder=${log%/*} number=${log##*/}
    pod=${folder%/*}
    if [ -e "$log" ]; then echo "restarts ${folder##*/}/${pod##*_} ${number%.log}"; fi
done
