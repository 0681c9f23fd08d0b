#!/bin/sh
# The first process of a host for Kubernetes. It supplies what a kubelet misses in a container, and becomes systemd.
set -eu

# The cgroup namespace confines these mounts to the host's own part of each v1 controller.
for mount in $(findmnt --raw --noheadings --types cgroup --output TARGET); do
    mount -o remount,bind,rw "$mount"
done

# A kubelet insists on writing these settings. They belong to the machine's kernel, so it gets copies to write to.
for setting in kernel/panic kernel/panic_on_oops kernel/keys/root_maxbytes kernel/keys/root_maxkeys \
    vm/overcommit_memory vm/panic_on_oom; do
    copy=/run/lab/sysctl-${setting##*/}
    cat "/proc/sys/$setting" >"$copy"
    mount --bind "$copy" "/proc/sys/$setting"
done

# A kubelet opens the kernel's log to watch for OOM kills.
ln -sf null /dev/kmsg

# Calico's pods insist on this folder, which a container's /sys lacks.
mount -o remount,rw /sys
mkdir -p /sys/fs/bpf
mount -o remount,ro /sys

exec /lib/systemd/systemd
