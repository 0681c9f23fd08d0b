#!/bin/sh
# Fetches a file from the listener of another host, and fails unless the file has the right SHA-256.
# Arguments: the path to write, the SHA-256, the size, and the other host's address and port.
path=$1 sum=$2 bytes=$3 ip=$4 port=$5

# Of the programs that nearly every host has, only bash can open a TCP connection.
# shellcheck disable=SC2016 # bash expands these.
if ! timeout -s KILL 2 bash -c ': <"/dev/tcp/$0/$1"' "$ip" "$port" 2>/dev/null; then
    echo "bash is missing, or cannot connect to port $port of $ip" >&2
    exit 1
fi
# Each piece has a time limit, so that a link that stalls is given up soon.
# shellcheck disable=SC2016
found=$(bash -ec '
    exec 3<>"/dev/tcp/$0/$1"
    echo "$2" >&3
    for ((left = $3; left > 0; left -= piece)); do
        piece=$((left < 16777216 ? left : 16777216))
        timeout -s KILL 10 dd bs=128k count="$piece" iflag=count_bytes,fullblock status=none <&3
    done' "$ip" "$port" "$sum" "$bytes" | tee -- "$path" | sha256)
# tee goes on when the disk is full, so the size is checked too.
if [ "$found" != "$sum" ] || [ "$(stat -c %s -- "$path")" != "$bytes" ]; then
    rm -f -- "$path"
    echo "what came from $ip is incomplete, or has another SHA-256" >&2
    exit 1
fi
