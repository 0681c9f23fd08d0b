#!/bin/sh
# Has etcd read the config on stdin, and prints what etcd logs. Argument: the path of etcd.
config=$(mktemp /run/quorate-trial.XXXXXX)
trap 'rm -f -- "$config"' EXIT
cat >"$config"
ETCD_UNSUPPORTED_ARCH=arm64 timeout 10 "$1" --config-file "$config" 2>&1 || :
