#!/bin/sh
# Builds a member's data from the snapshot in a staging folder, and marks it as ready.
# Arguments: that folder, the text of the mark, the program, and its options.
folder=$1 mark=$2 program=$3
shift 3
umask 077
trap 'rm -f -- "$folder/snapshot.db"' EXIT
if ! ETCDCTL_API=3 "$program" snapshot restore "$folder/snapshot.db" --data-dir "$folder/data" "$@" >/dev/null; then
    rm -rf -- "$folder/data"
    exit 1
fi
# etcd does not sync all that it writes here.
sync -f -- "$folder"
echo "$mark" >"$folder/ready"
sync -d -- "$folder/ready" "$folder"
