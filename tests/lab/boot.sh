#!/bin/sh
# boot.sh LAB_FOLDER HOST: plugs a host in and runs it. It starts in new mount and network namespaces, which end with it.
set -eu

lab=$1 host=$2
cd "$lab/hosts/$host"
read -r index address <"$lab/hosts/$host/address"
read -r controller <"$lab/controller.pid"
read -r layers <"$lab/layers"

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
exec systemd-nspawn --quiet --boot --directory=root --machine=host --hostname="$host" --register=no --keep-unit \
    --settings=no --resolv-conf=off --timezone=off --link-journal=no --console=passive \
    --network-namespace-path="/proc/$$/ns/net" --capability=CAP_NET_ADMIN --bind="$PWD/booted:/run/lab/booted"
