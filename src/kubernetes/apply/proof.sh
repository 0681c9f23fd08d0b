#!/bin/sh
# Listens for a while in a pod's network namespace, and prints the first thing that cannot be reached from there.
# Arguments: the pod's address and then, unless the pod is only to listen, the addresses of another such pod, of a
# Service with the port 443 and of the DNS server, and the name of that Service.
port=8080 pod=
for namespace in /run/netns/cni-*; do
    if [ -n "$(nsenter --net="$namespace" ip -o address show to "$1" 2>/dev/null)" ]; then pod=$namespace; fi
done
if [ -z "$pod" ]; then exec echo namespace; fi
in_pod() { nsenter --net="$pod" "$@"; }
connect() { in_pod timeout 1 logger --tcp --server "$1" --port "$2" </dev/null 2>/dev/null; }

if [ -z "$(in_pod ss -Hltn "sport = :$port")" ]; then
    # A function in the background would keep this script's output open, and the caller would wait for the listener.
    nsenter --net="$pod" timeout -s KILL 10 systemd-socket-activate --listen="$port" --accept --inetd true \
        </dev/null >/dev/null 2>&1 &
fi
if [ $# = 1 ]; then exit 0; fi
connect "$2" "$port" || { sleep 0.1 && connect "$2" "$port"; } || exec echo peer
connect "$3" 443 || exec echo service

# The resolver reads only /etc/resolv.conf, so the pod's is mounted there in a mount namespace of its own.
resolver=$(mktemp /run/quorate-resolv.XXXXXX)
trap 'rm -f -- "$resolver"' EXIT
printf 'nameserver %s\noptions timeout:1 attempts:1\n' "$4" >"$resolver"
# shellcheck disable=SC2016 # The inner shell expands the variables.
lookup='mount --bind "$1" /etc/resolv.conf && getent --service=dns hosts "$2."'
case $(in_pod unshare --mount sh -c "$lookup" sh "$resolver" "$5" 2>/dev/null) in
"$3 "*) ;;
*) echo dns ;;
esac
