#!/bin/sh
# Keeps swap from coming back at boot, and turns it off.
# Arguments: whether it is on, where to keep a copy of fstab or nothing, then the units that would turn it on.
is_on=$1 copy=$2
shift 2
if [ -n "$copy" ]; then cp -p --backup=numbered -- /etc/fstab "$copy"; fi
# With fstab silent on swap, systemd looks for swap partitions by itself. Masking the target covers those too.
systemctl --quiet --no-reload mask swap.target
for unit; do
    if [ -f "/etc/systemd/system/$unit" ]; then verb=disable; else verb=mask; fi
    systemctl --quiet --no-reload "$verb" -- "$unit"
done
if [ "$is_on" = true ]; then swapoff --all; fi
