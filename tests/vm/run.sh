#!/bin/sh
# run.sh QUORATE: tests `preflight --fix` on what the lab's shared kernel cannot have: real swap, modules and a clock.
# The guest runs under QEMU's software emulation, in a network namespace that leads nowhere.
set -eu

if [ $# -eq 1 ]; then
    image=$("$(dirname "$0")/image.sh")
    # All processes of a PID namespace end with its first.
    exec unshare --net --pid --mount-proc --kill-child "$0" "$(readlink -f "$1")" "$image"
fi
quorate=$1 image=$2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM
cd "$work"

fail() {
    tail -n 20 console >&2
    echo "vm: FAILED: $*" >&2
    exit 1
}

guest() { ssh -n -F ssh_config vm "$@"; }

# eventually WHAT COMMAND...
eventually() {
    what=$1 deadline=$(($(date +%s) + 900))
    shift
    until "$@" >/dev/null 2>&1; do
        [ "$(date +%s)" -lt "$deadline" ] || fail "waited in vain until $what"
        sleep 2
    done
}

# holds WHAT SCRIPT
holds() {
    guest "$2" >/dev/null || fail "$1"
    echo "vm: ok: $1"
}

# preflight EXIT_CODE OPTION...
preflight() {
    expected=$1 status=0
    shift
    "$quorate" preflight -F ssh_config "$@" >report 2>&1 || status=$?
    cat report
    [ "$status" = "$expected" ] || fail "preflight $* exits $status, not $expected"
}

says() { grep -q -- "$1" report || fail "the report lacks '$1'"; }

# shellcheck disable=SC2016 # The guest expands it.
has_booted() { guest 'case $(systemctl is-system-running) in running | degraded) ;; *) exit 1 ;; esac'; }
is_on_time() { [ $(($(date +%s) - $(guest date +%s))) -lt 60 ]; }

cat >ssh_config <<CONFIG
Host vm
    HostName 127.0.0.1
    Port 2222
    User root
    IdentityFile $image/key
    UserKnownHostsFile $work/known_hosts
    BatchMode yes
    ConnectTimeout 20
CONFIG
echo "[127.0.0.1]:2222 $(cat "$image/root/etc/ssh/ssh_host_ed25519_key.pub")" >known_hosts
echo 'hosts: { vm: { roles: [etcd, worker] } }' >inventory.yaml

ip link set lo up
# The guest finds this namespace's loopback at 192.0.2.2. With -x, chronyd never sets this machine's clock.
mount -t tmpfs tmpfs "$image/root/run"
chroot "$image/root" /usr/sbin/chronyd -x -d -L 2 -u root 'local stratum 8' allow 'pidfile /run/pid' 'bindcmdaddress /' &
qemu-system-x86_64 -accel tcg -m 1280 -nodefaults -display none -serial file:console \
    -kernel "$image/root/vmlinuz" -initrd "$image/root/initrd.img" -append 'root=/dev/vda rw console=ttyS0 quiet' \
    -drive "file=$image/disk,format=raw,if=virtio,snapshot=on" -device virtio-rng-pci \
    -nic user,model=virtio-net-pci,ipv6=off,net=192.0.2.0/24,hostfwd=tcp:127.0.0.1:2222-:22 \
    -rtc "base=$(date -u -d '1 hour ago' +%FT%T)" &
eventually 'the guest has booted' has_booted

# The swap file is filled here: in the image, mke2fs would leave holes in it.
guest 'dd if=/dev/zero of=/swapfile bs=1M count=64 status=none && mkswap -q /swapfile && swapon --all && sync'
holds 'a swap file and zram are on' 'grep /swapfile /proc/swaps && grep zram /proc/swaps'
holds 'the modules are not loaded' '! test -d /sys/module/vxlan && ! test -d /sys/module/ip_set'
preflight 3
says '^FAIL  *swap '
says '^warn  *time-sync '
says '^warn  *clock .* ahead'
says '^warn  *network-manager .*NetworkManager'

preflight 0 --fix
eventually 'chrony has set the clock' is_on_time
is_fixed() {
    holds "$1, swap is off" '! grep ^/ /proc/swaps'
    holds "$1, chrony runs" 'systemctl is-active chrony'
    holds "$1, the modules are loaded" 'cd /sys/module && ls -d vxlan ip_set xt_set nf_conntrack'
    holds "$1, forwarding is on" 'grep 1 /proc/sys/net/ipv4/ip_forward'
    holds "$1, NetworkManager knows of Calico" 'NetworkManager --print-config | grep "^unmanaged-devices.*cali"'
    holds "$1, the old fstab is kept" 'grep ^/swapfile /etc/fstab.before-quorate'
}
is_fixed 'after --fix'

boot=$(guest cat /proc/sys/kernel/random/boot_id)
guest systemctl reboot || :
eventually 'the guest has rebooted' guest "! grep $boot /proc/sys/kernel/random/boot_id"
eventually 'the guest has booted again' has_booted
is_fixed 'after a reboot'
eventually 'chrony has chosen its server' guest 'chronyc waitsync 1'
preflight 0
says '^pass  *swap '
says '^pass  *time-sync .*chrony'
echo 'vm: passed'
