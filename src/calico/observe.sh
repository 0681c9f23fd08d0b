#!/bin/sh
# Prints the links, and where quorate has installed Calico's programs, their version and whether Felix is ready.
# Arguments: the marker, calico-node, and the other programs.
ip -o link show 2>/dev/null || :
marker=$1 node=$2
shift
if [ -e "$node" ]; then echo present; fi
[ -e "$marker" ] || exit 0
for program; do
    [ -x "$program" ] || exit 0
done
timeout 10 "$node" -v 2>/dev/null || :
if timeout 10 "$node" -felix-ready >/dev/null 2>&1; then echo ready; fi
