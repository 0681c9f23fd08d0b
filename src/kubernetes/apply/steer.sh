#!/bin/sh
# Moves this node's proxy to the API server at the address $1. With $2, it does so only if the proxy uses that address.
uses() {
    process=$(systemctl show -p MainPID --value quorate-api-proxy.service)
    case $(tr '\0' ' ' 2>/dev/null <"/proc/$process/cmdline") in
    *" $1:6443 "* | *" [$1]:6443 "*) ;;
    *) return 1 ;;
    esac
}

if ! systemctl --quiet is-active quorate-api-proxy.service || uses "$1"; then exit 0; fi
if [ $# = 2 ] && ! uses "$2"; then exit 0; fi
trap 'rm -f /run/quorate-api-target' EXIT
echo "$1" >/run/quorate-api-target
systemctl restart quorate-api-proxy.service
tries=0
while ! uses "$1" && [ $((tries += 1)) -le 50 ]; do sleep 0.05; done
