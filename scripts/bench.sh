#!/bin/sh
# bench.sh PROGRAM...: runs the benchmark as root, on hosts whose fsync is real, with room in the kernel for 200 of them.
set -eu

[ "$(id -u)" = 0 ] || exec "$(dirname "$0")/as-root.sh" "$0" "$@"

QUORATE_TEST_KUBERNETES=${QUORATE_TEST_KUBERNETES:-$("$(dirname "$0")/../tests/lab/prepare.sh" kubernetes)}
export QUORATE_TEST_KUBERNETES

undo=
raise() {
    old=$(cat "/proc/sys/$1")
    if [ "$old" -lt "$2" ]; then
        echo "$2" >"/proc/sys/$1"
        undo="$undo echo $old >/proc/sys/$1;"
    fi
}
trap 'eval "$undo"' EXIT
trap 'exit 130' INT TERM
raise fs/inotify/max_user_instances 4096
raise net/ipv4/neigh/default/gc_thresh2 16384
raise net/ipv4/neigh/default/gc_thresh3 32768

QUORATE_LAB_SYNC=1 "$@"
