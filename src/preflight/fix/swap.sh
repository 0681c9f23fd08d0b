#!/bin/sh
# Turns swap off, and keeps it from coming back at boot.
# Arguments: whether swap is on, the path for a copy of fstab (empty for no copy), then the units that turn swap on.
is_on=$1 copy=$2
shift 2
if [ -n "$copy" ]; then cp -p --backup=numbered -- /etc/fstab "$copy"; fi
# If fstab lists no swap, systemd looks for swap partitions by itself. Masking swap.target disables those too.
systemctl --quiet --no-reload mask swap.target
for unit; do
    if [ -f "/etc/systemd/system/$unit" ]; then verb=disable; else verb=mask; fi
    systemctl --quiet --no-reload "$verb" -- "$unit"
done
if [ "$is_on" = true ]; then swapoff --all; fi
