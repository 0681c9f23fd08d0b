#!/bin/sh
# Prints a paragraph on each process that has an etcd's database open, whatever has started it.

identify() { readlink "$1/ns/pid" && stat -Lc '%d %i' "$1/root"; }

grep -ls '^etcd' /proc/[0-9]*/comm | while read -r comm; do
    process=${comm%/comm}
    readlink "$process"/fd/* | grep -q /member/snap/db || continue
    echo "pid ${process#/proc/}"
    echo "program $(readlink "$process/exe")"
    echo "working-folder $(readlink "$process/cwd")"
    sed -nE 's/^[0-9]+:(name=systemd)?:/cgroup /p' "$process/cgroup" || continue
    echo "arguments $(base64 -w0 "$process/cmdline")"
    echo "environment $(grep -z ^ETCD_ "$process/environ" | base64 -w0)"
    if [ "$(identify "$process")" != "$(identify /proc/1)" ]; then echo contained; fi
    echo
done
