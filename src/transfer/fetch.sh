#!/bin/sh
# Fetches a file from the listener of another host, and fails unless the file has the right SHA-256.
# Arguments: the path to write, the SHA-256, the size, and the other host's address and port.
path=$1 sum=$2 bytes=$3 ip=$4 port=$5
: >"$path"

# Of the programs that nearly every host has, only bash can open a TCP connection. The first time limit covers only the
# connecting, because the copy goes on in the background. Each piece has a limit too, so that a link that stalls is
# given up soon.
# shellcheck disable=SC2016 # bash expands these.
if ! errors=$(timeout -s KILL 2 bash -ec '
    exec 3<>"/dev/tcp/$0/$1"
    echo "$2" >&3
    for ((left = $3; left > 0; left -= piece)); do
        piece=$((left < 16777216 ? left : 16777216))
        timeout -s KILL 10 dd of="$4" bs=256k count="$piece" iflag=count_bytes,fullblock oflag=append conv=notrunc status=none <&3
    done &' "$ip" "$port" "$sum" "$bytes" "$path" 2>&1); then
    errors="bash is missing, or cannot connect to port $port of $ip"
elif [ "$(sha256 <"$path")" = "$sum" ]; then
    exit 0
fi
rm -f -- "$path"
echo "${errors:-what came from $ip is incomplete, or has another SHA-256}" >&2
exit 1
