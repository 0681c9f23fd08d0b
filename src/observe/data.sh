#!/bin/sh
# Prints what etcd's data folder holds, the state of its file system, and the state of etcd's process.
# Arguments: the data folder, the permit to start without data, and etcd's process id, or 0 if that is not known yet.
wal=
if [ -d "$1/member" ]; then
    echo "data $(du -sb -- "$1/member" 2>/dev/null)"
    for wal in "$1"/member/wal/*.wal; do :; done
    if [ -e "$wal" ]; then echo "wal $(head -c 96 -- "$wal" | base64 -w0)"; fi
fi
nearest=$1/member
while [ ! -d "$nearest/" ]; do nearest=${nearest%/*}; done
stat -f -c 'space %a %b %S %d %c' -- "$nearest/"
# Root may write anywhere but on a read-only file system.
if [ ! -w "$nearest/" ]; then echo read-only; fi
if [ -e "$2" ]; then
    echo permit
elif [ ! -e "$wal" ] && [ -d /run/systemd/system ]; then
    # The data may only be out of sight, on a volume that systemd should have mounted at or above the folder.
    folder=$1
    while [ -n "$folder" ]; do
        unit=$(systemd-escape --path --suffix=mount -- "$folder")
        case $(systemctl show -p LoadState,ActiveState -- "$unit" 2>/dev/null) in
        *ActiveState=active*) ;;
        *LoadState=loaded*) echo "unmounted $folder" ;;
        esac
        folder=${folder%/*}
    done
fi
pid=$3
if [ "$pid" = 0 ] && [ -e "$wal" ]; then pid=$(systemctl show -p MainPID --value etcd.service 2>/dev/null) || pid=0; fi
if read -r _ pages _ 2>/dev/null <"/proc/$pid/statm"; then echo "resident $pages"; fi
if read -r _ _ state _ 2>/dev/null <"/proc/$pid/stat"; then echo "state $state"; fi
