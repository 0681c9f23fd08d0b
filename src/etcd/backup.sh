#!/bin/sh
# Written by quorate. Saves a verified snapshot of this member, and then deletes the oldest of its series.
# Arguments: the folder, the start of each file's name, how many to keep, etcd's client port and its data folder.
set -eu
folder=$1 prefix=$2 keep=$3
umask 077
# shellcheck source=/dev/null
. /etc/etcd/etcdctl.env
export ETCDCTL_ENDPOINTS="https://127.0.0.1:$4"

# A member that is cut off would push good snapshots out with copies of its stale data.
/usr/local/bin/etcdctl get health >/dev/null

mkdir -p -- "$folder"
new="$folder/.$prefix.new"
rm -f -- "$new" "$new.part"
trap 'rm -f -- "$new" "$new.part"' EXIT
trap 'exit 1' INT TERM

# etcd may be on the same disk, and stops when that is full.
needed=$(($(stat -c %s -- "$5/member/snap/db") + 134217728))
if [ $(($(stat -f -c '%a * %S' -- "$folder"))) -lt "$needed" ]; then
    echo "$folder has less than $needed bytes free" >&2
    exit 1
fi

/usr/local/bin/etcdctl snapshot save "$new"
if [ "$(head -c -32 -- "$new" | sha256sum | head -c 64)" != "$(tail -c 32 -- "$new" | od -An -tx1 | tr -d ' \n')" ]; then
    echo "the snapshot does not match its SHA-256" >&2
    exit 1
fi
saved="$folder/$prefix-$(date -u +%Y%m%dT%H%M%SZ).db"
mv -T -- "$new" "$saved"
sync -d -- "$saved" "$folder"

set -- "$folder/$prefix"-????????T??????Z.db
left=$#
for oldest; do
    # After a clock was set back, the newest may sort first.
    if [ "$left" -gt "$keep" ] && [ "$oldest" != "$saved" ]; then
        rm -f -- "$oldest"
        left=$((left - 1))
    fi
done
