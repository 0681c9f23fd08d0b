#!/bin/sh
# Stops kubeadm, and prints its errors. If it was still running, the last line says what it was waiting for.
was_running=false
if systemctl --quiet is-active quorate-kubeadm.service; then was_running=true; fi
systemctl stop quorate-kubeadm.service 2>/dev/null || :

while read -r line; do
    case $line in
    *'[ERROR '* | error*) echo "$line" ;;
    esac
done </run/quorate-kubeadm.log | head -n 6
if $was_running; then tail -n 1 /run/quorate-kubeadm.log; fi
