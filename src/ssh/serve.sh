#!/bin/sh
# The root shell on a host. Reads requests from stdin, one after another, and ends each reply with a line that holds $1.
# A request is a header of 48 bytes (its kind, and the sizes of its text and input), then the text, then the input.
mark=$1
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
LC_ALL=C
export PATH LC_ALL
umask 022
cd / || exit
exec 4>&1
trap '' HUP

take() { dd bs=1M count="$1" iflag=count_bytes,fullblock status=none; }

run() {
    (set -eu && eval "$text") 2>&1 >&4 4>&- 9>&-
    printf '\n%s' "$?"
}

printf '\n%s ready\n' "$mark"
# The controller sends a heartbeat when it is idle. Silence ends this shell, and with it the lock.
while header=$(timeout 30 dd bs=48 count=1 iflag=fullblock status=none) && [ ${#header} = 48 ]; do
    # shellcheck disable=SC2086 # three words
    set -- $header
    if [ "$1" = ping ]; then continue; fi
    text=$(take "$2")
    [ ${#text} = "$2" ] || exit
    case $1 in
    own)
        eval "$text"
        said="
$?"
        ;;
    *)
        if [ "$3" = 0 ]; then
            said=$(run </dev/null)
        else
            said=$(take "$3" | { run && cat >/dev/null; })
        fi
        ;;
    esac
    printf '\n%s %s\n%s' "$mark" "${#said}" "$said"
done
