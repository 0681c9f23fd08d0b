#!/bin/sh
# Prints the version of the installed etcd, and whether files from before a change are still kept.
# Arguments: the paths of etcd, etcdctl and etcdutl, then those of the kept files.
if [ -x "$1" ]; then ETCD_UNSUPPORTED_ARCH=arm64 timeout 10 "$1" --version 2>/dev/null || :; fi
if [ -x "$2" ]; then echo etcdctl; fi
shift 3
for kept; do
    if [ -e "$kept" ]; then echo previous; fi
done
