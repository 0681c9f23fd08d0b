#!/bin/sh
# Prints the last segment of the raft log with gzip, without most of the zeros that etcd allocates ahead.
# Argument: the folder `member`.
for wal in "$1"/wal/*.wal; do :; done
# The written part ends where 4 MiB of zeros follow, which is more than any request that etcd takes by default.
used=1
while [ -n "$(dd if="$wal" bs=1M skip="$used" count=4 status=none | tr -d '\000' | head -c 1 | base64)" ]; do
    used=$((used + 4))
done
[ -r "$wal" ] && head -c "${used}M" -- "$wal" | gzip -1
