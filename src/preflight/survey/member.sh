#!/bin/sh
# Prints what on a host could get in a member's way: the purge scripts of Debian's etcd packages, and the
# addresses of the advertised name.
# Arguments: the data folder, and the advertised name, which is empty if the member advertises an IP address.
section() { printf '\n==> %s <==\n' "$1"; }

section advertised
if [ -n "$2" ]; then timeout 2 getent ahosts "$2" || :; fi

echo
tail -vn+1 -- /var/lib/dpkg/info/etcd*.postrm 2>/dev/null || :
