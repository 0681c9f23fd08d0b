#!/bin/sh
# Waits up to two seconds for kubeadm to end. Prints its state, its last line, and how much has been pulled.
is_running() { [ -L /run/systemd/units/invocation:quorate-kubeadm.service ]; }
for _ in 1 2 3 4 5 6 7 8 9 10; do
    if is_running; then sleep 0.2; fi
done
if ! is_running; then
    if [ -e /etc/kubernetes/quorate/joined ]; then echo 'state joined'; else echo 'state failed'; fi
    exit 0
fi
echo 'state running'
echo "said $(tail -n 1 /run/quorate-kubeadm.log 2>/dev/null)"
echo "pulled $(du -sb /var/lib/containerd/io.containerd.content.v1.content 2>/dev/null)"
