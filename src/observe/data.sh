#!/bin/sh
# Prints how much etcd data a folder holds, the room beside it, and the memory that a process uses.
# Arguments: the data folder, the permit to start without data, and etcd's process id.
if [ -d "$1/member" ]; then
    echo "data $(du -sb -- "$1/member" 2>/dev/null)"
    for wal in "$1"/member/wal/*.wal; do :; done
    stat -c 'wal %Y' -- "$wal" 2>/dev/null || :
    stat -f -c 'space %a %b %S' -- "$1"
fi
if [ -e "$2" ]; then echo permit; fi
if read -r _ pages _ 2>/dev/null <"/proc/$3/statm"; then echo "resident $pages"; fi
