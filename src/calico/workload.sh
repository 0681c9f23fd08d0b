#!/bin/sh
# Starts, pings from or removes the throwaway workload.
# Arguments: the verb, the CNI plugin and its config; for ping also an address and a size.
plugin=$2 config=$3 name=quorate-check

cni() {
    said=$(printf %s "$config" | CNI_COMMAND=$1 CNI_CONTAINERID=quoratecheck CNI_NETNS=/run/netns/$name CNI_IFNAME=eth0 \
        CNI_PATH=${plugin%/*} timeout 25 "$plugin") && return
    printf '%s\n' "${said:-the CNI plugin has not finished}" | tr -s ' \n' ' ' >&2
    return 1
}

remove() {
    if [ -e /run/netns/$name ]; then
        cni DEL
        ip netns delete $name
    fi
}

case $1 in
start)
    remove
    ip netns add $name
    cni ADD
    printf '%s\n' "$said"
    ;;
ping)
    command -v ping >/dev/null || exit 0
    if ip netns exec $name ping -c 1 -W 1 -s "$5" "$4" >/dev/null 2>&1; then echo true; else echo false; fi
    ;;
remove) remove ;;
esac
