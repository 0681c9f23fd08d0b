#!/bin/sh
# Makes the spool with its listeners, unless it exists. They all end with the SSH session. Then copies files that the host
# has already into the spool, and prints the SHA-256 of each.
# Arguments: the folder, the ADDRESS:PORT for other hosts, the one for uploads, and for each file its SHA-256, its size and
# where the host may have it. Either ADDRESS:PORT may be empty.
folder=$1 address=$2 upload_address=$3
shift 3

if [ ! -d "$folder" ]; then
    # A power cut may have left the spool of an earlier run.
    for old in "${folder%-*}"-????????????????; do [ ! -e "$old" ] || rm -rf -- "$old"; done
    [ -d "${folder%/*}" ] || mkdir -p -- "${folder%/*}"
    mkdir -m 711 -- "$folder"
    # The listener for other hosts runs as nobody, and answers only a line with the SHA-256 of a file in the folder.
    # shellcheck disable=SC2016 # The inner shells expand these.
    serve='read -r sum; case $sum in "" | *[!0-9a-f]*) exit ;; esac; exec cat -- "$0/$sum"'
    # The listener for uploads names the folder. For each part of a file, it then takes a line with the key, a SHA-256, an
    # offset and a size, and that many bytes. The key is in its environment, which only root can read.
    # shellcheck disable=SC2016
    receive='echo "${KEY:+$0}"; while read -r key sum start bytes && [ "$key" = "$KEY" ]; do
        dd of="$0/$sum" bs=256k seek="$start" count="$bytes" iflag=count_bytes,fullblock oflag=seek_bytes \
            conv=notrunc status=none 2>&1 || exec cat >/dev/null; echo done; done'
    key=
    if [ -n "$upload_address" ]; then read -r key </proc/sys/kernel/random/uuid && echo "key $key"; fi
    # shellcheck disable=SC2016
    KEY=$key setsid sh -c '
        if [ -n "$5" ]; then systemd-socket-activate --listen="$5" --accept --inetd --setenv=KEY -- sh -c "$6" "$2" & fi
        unset KEY
        if [ -n "$3" ]; then
            setpriv --reuid=65534 --regid=65534 --clear-groups --no-new-privs \
                systemd-socket-activate --listen="$3" --accept --inetd -- sh -c "$4" "$2" &
        fi
        tail --pid="$1" -s 0.3 -f /dev/null
        rm -rf -- "$2"
        kill -KILL 0' quorate-spool "$PPID" "$folder" "$address" "$serve" "$upload_address" "$receive" \
        </dev/null >/dev/null 2>&1 &
    echo "$!" >"$folder/group"
    command -v gzip >/dev/null || echo no-gzip
fi

while [ $# -gt 0 ]; do
    if [ -f "$3" ] && [ "$(stat -Lc %s -- "$3")" = "$2" ] && [ "$(sha256 <"$3")" = "$1" ]; then
        install -m 644 -- "$3" "$folder/$1"
        echo "$1"
    fi
    shift 3
done
