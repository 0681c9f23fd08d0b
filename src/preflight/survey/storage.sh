#!/bin/sh
# Prints where the data folder is or would be, the free space there, and how long synced writes take.
# Argument: the data folder.
section() { printf '\n==> %s <==\n' "$1"; }

folder=$1
while [ ! -e "$folder/." ] && [ ! -e "$folder" ] && [ ! -L "$folder" ]; do folder=${folder%/*}; done
# Without root, a member's data folder cannot be entered, so its parent folder is used.
if [ -d "$folder" ] && [ ! -x "$folder" ]; then folder=${folder%/*}; fi
if ! cd -P -- "$folder/" 2>/dev/null; then
    section not-a-folder
    echo "$folder"
    exit 0
fi
section folder
printf '%s\n' "$PWD"
section space
stat -f -c '%a %S' . || :
echo
tail -vn+1 -- /proc/self/mountinfo /sys/block/loop*/loop/backing_file 2>/dev/null || :

# The file is unlinked before it is written to, so nothing stays behind even if the script is killed.
section syncs
if { command exec 3>".quorate-probe.$$"; } 2>&1; then
    rm -f -- ".quorate-probe.$$"
    LC_ALL=C timeout -s INT 1 dd if=/dev/zero of=/proc/self/fd/3 bs=2300 count=8 oflag=dsync 2>&1 || :
fi
