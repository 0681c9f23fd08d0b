#!/bin/sh
# Waits up to a second for kubeadm to end. Prints its state, its last line, and all that shows progress or a crash loop.
is_running() { [ -L /run/systemd/units/invocation:quorate-kubeadm.service ]; }
for _ in 1 2 3 4 5 6 7 8 9 10; do
    if is_running; then sleep 0.1; fi
done
if ! is_running; then
    if [ -e /etc/kubernetes/quorate/joined ]; then echo 'state joined'; else echo 'state failed'; fi
    exit 0
fi
echo 'state running'
echo "said $(tail -n 1 /run/quorate-kubeadm.log 2>/dev/null)"
echo "pulled $(du -sb /var/lib/containerd/io.containerd.content.v1.content 2>/dev/null)"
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
