#!/bin/sh
# Prints a paragraph on etcd's unit, and then what the data folder holds, the state of its file system, and the state
# of etcd's process.
# Arguments: the data folder, the permit to start without data, the properties of the unit to show, and the unit.

# Prints the mount units of a folder and of its parents. systemctl takes a path for the name of its mount unit.
show_mounts() {
    while [ -n "${1%/*}" ]; do set -- "${1%/*}" "$@"; done
    systemctl show -p Where,LoadState,ActiveState -- "$@" 2>/dev/null || :
    echo
    for path; do
        if [ -L "$path" ]; then is_linked=yes; fi
    done
}

unit='' wal='' is_linked='' pid=0
if [ -d /run/systemd/system ]; then unit=$(systemctl show -p "$3" -- "$4"); fi
printf '%s\n\n' "$unit"
case $unit in
*MainPID=*) pid=${unit#*MainPID=} && pid=${pid%%[!0-9]*} ;;
esac
if [ -d "$1/member" ]; then
    echo "data $(du -sb -- "$1/member" 2>/dev/null)"
    if [ -e "$1/member/snap/db" ]; then echo has-database; fi
    for wal in "$1"/member/wal/*.wal; do :; done
    if [ -e "$wal" ]; then echo "wal $(head -c 96 -- "$wal" | base64 -w0)"; fi
    case $unit in
    *NRestarts=[1-9]*) find "$1/member/" ! -user etcd 2>/dev/null | sed -n '1s/.*/other-owner/p' ;;
    esac
fi
nearest=$1/member
while [ ! -d "$nearest/" ]; do nearest=${nearest%/*}; done
stat -f -c 'space %a %b %S %d %c' -- "$nearest/"
# Root may write anywhere but on a read-only file system.
if [ ! -w "$nearest/" ]; then echo read-only; fi
if [ -e "$2" ]; then
    echo permit
elif [ ! -e "$wal" ] || [ "$pid" = 0 ]; then
    # The data may only be out of sight, on a volume that systemd should have mounted.
    show_mounts "$1"
    if [ -n "$is_linked" ]; then show_mounts "$(realpath -m -- "$1")"; fi
fi
if read -r _ pages _ 2>/dev/null <"/proc/$pid/statm"; then echo "resident $pages"; fi
if read -r _ _ state _ 2>/dev/null <"/proc/$pid/stat"; then echo "state $state"; fi
