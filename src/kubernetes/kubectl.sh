#!/bin/sh
# Runs kubectl as the cluster's administrator.
# Arguments: a folder to remove after `apply`, a time limit in seconds, and then kubectl's own.
folder=$1 limit=$2
shift 2
if [ "$1" = apply ]; then trap 'rm -rf -- "$folder"' EXIT; fi
KUBERC=off timeout "$limit" kubectl --kubeconfig=/etc/kubernetes/admin.conf --cache-dir=/run/quorate-kubectl "$@"
