#!/bin/sh
# Prints, in named sections, the facts that preflight needs about every host.
# Arguments: a filter for ss that picks the ports of interest, then the programs to look for.
section() { printf '\n==> %s <==\n' "$1"; }
ports=$1
shift

section missing
for tool; do command -v "$tool" >/dev/null || echo "$tool"; done

section sockets
if sockets=$(ss -Hlntu "$ports" 2>/dev/null) && [ -n "$sockets" ]; then
    # To find the owners, ss reads the descriptors of every process, so this is done only if a port is in use.
    sockets=$(ss -Hlntup "$ports")
    printf '%s\n' "$sockets"
fi
set --
while [ "$sockets" != "${sockets#*,pid=}" ]; do
    sockets=${sockets#*,pid=}
    set -- "$@" "/proc/${sockets%%,*}/cgroup"
done

section paths
for path in /run/systemd/system /run/systemd/timesync/synchronized /var/lib/calico/nodename \
    /sys/class/net/vxlan.calico /sys/class/net/vxlan-v6.calico \
    /etc/systemd/system/multi-user.target.wants/*swap*.service /etc/systemd/system/*.wants/zram*.service \
    /etc/systemd/system/*.wants/*.swap /etc/systemd/system/*.requires/*.swap \
    /run/systemd/generator*/swap.target.*/*.swap \
    /lib/systemd/system/chrony*.service /lib/systemd/system/ntp*.service /lib/systemd/system/systemd-timesyncd.service; do
    if [ -e "$path" ]; then printf '%s\n' "$path"; fi
done

section masked
for unit in /etc/systemd/system/*.*; do
    if [ -c "$unit" ]; then printf '%s\n' "${unit##*/}"; fi
done

# Asking systemctl would take longer than the rest of this script together.
section running
for unit in /run/systemd/units/invocation:*.service; do printf '%s\n' "${unit#*:}"; done

echo
tail -vn+1 -- /proc/swaps /proc/meminfo /proc/sys/kernel/hostname /proc/sys/kernel/osrelease \
    /proc/sys/kernel/random/boot_id /sys/devices/system/cpu/online /etc/machine-id /etc/os-release /etc/fstab \
    /etc/ufw/ufw.conf /run/systemd/generator/*.swap "$@" 2>/dev/null || :
