#!/bin/sh
# Prints the state of some units, the programs that are missing, and the CNI's configs and plugins.
# Arguments: the units, joined by spaces, and then the paths of the programs.
# shellcheck disable=SC2086 # The units are separate words.
if [ -d /run/systemd/system ]; then systemctl show -p Id,LoadState,ActiveState,UnitFileState -- $1; fi
shift
echo
for program; do
    if [ ! -x "$program" ]; then echo "missing ${program##*/}"; fi
done
for config in /etc/cni/net.d/*.conf /etc/cni/net.d/*.conflist /etc/cni/net.d/*.json; do
    if [ -e "$config" ]; then echo "cni-config $config"; fi
done
for plugin in /opt/cni/bin/*; do
    if [ -e "$plugin" ]; then echo "cni-plugin ${plugin##*/}"; fi
done
