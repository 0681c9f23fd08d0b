#!/bin/sh
# boot.sh LAB_FOLDER HOST: plugs a host in and runs it. It starts in new mount and network namespaces, which end with it.
set -eu

here=$(dirname "$(readlink -f "$0")")
lab=$1 host=$2
cd "$lab/hosts/$host"
read -r index address <"$lab/hosts/$host/address"
read -r controller <"$lab/controller.pid"
read -r layers <"$lab/layers"
[ ! -e layers ] || read -r layers <"$lab/hosts/$host/layers"

# systemd-nspawn keeps files under /run, and cannot remove them when it is killed.
mount -t tmpfs tmpfs /run

fresh=false
[ -d disk ] || fresh=true
rm -rf work
mkdir -p disk work root
# Without `volatile`, each sync and each power cut would flush the machine's whole file system.
sync=,volatile
[ ! -e "$lab/real-sync" ] || sync=
mount -t overlay overlay -o "lowerdir=$layers,upperdir=$PWD/disk,workdir=$PWD/work$sync" root
if $fresh; then
    echo "$host" >root/etc/hostname
    tr -d - </proc/sys/kernel/random/uuid >root/etc/machine-id
    cp "$lab/etc/hosts" root/etc/
    cp ssh_host_ed25519_key ssh_host_ed25519_key.pub root/etc/ssh/
    tee root/root/.ssh/authorized_keys root/home/ops/.ssh/authorized_keys root/home/pw/.ssh/authorized_keys \
        <"$lab/home/.ssh/id_ed25519.pub" >/dev/null
fi

case $address in
*:*) network="$address/64 nodad" gateway=2001:db8::1 ;;
*) network=$address/24 gateway=192.0.2.1 ;;
esac
# The hardware address outlasts a reboot, so that the neighbours' caches stay right.
ip -batch - <<COMMANDS
link set lo up
link add eth0 address $(printf 02:00:00:00:%02x:%02x $((index / 256)) $((index % 256))) type veth peer name port$index netns $controller
address add $network dev eth0
link set eth0 up
route add default via $gateway
COMMANDS
nsenter --target "$controller" --net ip link set "port$index" master br0 up

# nspawn makes the network sysctls writable only for a namespace that it is handed.
export SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1 SYSTEMD_NSPAWN_API_VFS_WRITABLE=network SYSTEMD_NSPAWN_LOCK=0
if [ -e "$lab/for-kubernetes" ]; then
    # The namespace starts with the machine's value, and a real host with 0.
    echo 0 >/proc/sys/net/ipv4/ip_forward
    # CoreDNS refuses to start with nowhere to forward to. The controller runs no DNS server.
    if $fresh; then echo "nameserver $gateway" >root/etc/resolv.conf; fi
    if [ -d /sys/fs/cgroup/unified ]; then
        # The machine's resource controllers are in cgroup v1, so the host has to use that.
        SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=0
    else
        # A v2 cgroup passes controllers down only while it holds no process, so the shell that waits for this one moves.
        supervisor=/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)/supervisor
        mkdir -p "$supervisor"
        echo "$PPID" >"$supervisor/cgroup.procs"
    fi
    # Containers are overlays, whose writable layers cannot lie on the overlay that is the host's disk.
    mkdir -p volumes/containerd volumes/kubelet
    set -- --bind="$PWD/volumes/containerd:/var/lib/containerd" --bind="$PWD/volumes/kubelet:/var/lib/kubelet" \
        --system-call-filter='@keyring bpf' --bind-ro="$here/kubelet-init.sh:/run/lab/init" /run/lab/init
else
    set -- --boot
fi
exec systemd-nspawn --quiet --directory=root --machine=host --hostname="$host" --register=no --keep-unit \
    --settings=no --resolv-conf=off --timezone=off --link-journal=no --console=passive \
    --network-namespace-path="/proc/$$/ns/net" --capability=CAP_NET_ADMIN --bind="$PWD/booted:/run/lab/booted" "$@"
