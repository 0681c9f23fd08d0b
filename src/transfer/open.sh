#!/bin/sh
# Makes the spool with its listener, unless it exists. Both end with the SSH session. Then copies files that the host has
# already into the spool, and prints the SHA-256 of each.
# Arguments: the folder, ADDRESS:PORT or nothing, and for each file its SHA-256, its size and where the host may have it.
folder=$1 address=$2
shift 2

if [ ! -d "$folder" ]; then
    # A power cut may have left the spool of an earlier run.
    rm -rf -- "${folder%-*}"-????????????????
    mkdir -p -- "${folder%/*}"
    mkdir -m 711 -- "$folder"
    # The listener runs as nobody, and answers only a line with the SHA-256 of a file in the folder.
    # shellcheck disable=SC2016 # The inner shells expand these.
    serve='read -r sum; case $sum in "" | *[!0-9a-f]*) exit ;; esac; exec cat -- "$0/$sum"'
    # shellcheck disable=SC2016
    setsid sh -c '
        if [ -n "$3" ]; then
            setpriv --reuid=65534 --regid=65534 --clear-groups --no-new-privs \
                systemd-socket-activate --listen="$3" --accept --inetd -- sh -c "$4" "$2" &
        fi
        tail --pid="$1" -s 0.3 -f /dev/null
        rm -rf -- "$2"
        kill -KILL 0' quorate-spool "$PPID" "$folder" "$address" "$serve" </dev/null >/dev/null 2>&1 &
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
