#!/bin/sh
# Runs the phase of `kubeadm init` that the arguments name. Prints nothing if it succeeds, and else kubeadm's errors.
if said=$(timeout -s KILL 590 kubeadm init phase "$@" --config=/etc/kubernetes/quorate/kubeadm.yaml 2>&1); then exit 0; fi
errors=$(printf '%s\n' "$said" | while read -r line; do
    case $line in
    *'[ERROR '* | error*) printf '%s\n' "$line" ;;
    esac
done | head -n 6)
printf '%s\n' "${errors:-$(printf '%s\n' "${said:-nothing}" | tail -n 3)}"
