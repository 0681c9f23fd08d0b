#!/bin/sh
# Boots, enters and removes labs. A lab is a folder and a cgroup; its namespaces and mounts end with its processes.
set -eu

usage() {
    cat >&2 <<USAGE
usage: $0 COMMAND
  up LAB (COUNT | HOST=ADDRESS...)   boot node1 and up from 192.0.2.11, or hosts in 192.0.2.0/24 or 2001:db8::/64
  up LAB HOST=ADDRESS=SYSTEM...      the same, with a system of docs/systems.md in the place of Debian 12
  hold LAB (COUNT | HOST=ADDRESS...) the same, but remove the lab when standard input ends
  up | hold LAB --kubernetes ...     the same, with hosts on which a kubelet can run
  bridge-network LAB                 give every host a pod network of bridges and routes
  controller LAB [PROGRAM...]        run a shell or a program on the controller
  enter LAB PROGRAM...               the same, keeping the caller's environment
  host LAB HOST [PROGRAM...]         the same as root inside a host, without SSH
  power-off | power-on | wipe LAB HOST
  down LAB                           remove the lab
  list                               name the labs
USAGE
    exit 2
}

fail() {
    echo "lab: $*" >&2
    exit 1
}

check_name() {
    case $1 in
    '' | [.-]* | *[!A-Za-z0-9._-]*) fail "'$1' is no name: use letters, digits, '.', '_' and '-'" ;;
    esac
}

select_lab() {
    check_name "$1"
    name=$1 lab=$labs/$1 group=quorate-lab-$1
}

select_host() {
    check_name "$1"
    [ -d "$lab/hosts/$1" ] || fail "the lab $name has no host $1"
    host=$1
}

describe_hosts() {
    mkdir -p "$lab/etc" "$lab/work" "$lab/home"
    mkdir -m 700 "$lab/hosts" "$lab/home/.ssh"
    ssh-keygen -q -t ed25519 -N '' -C lab -f "$lab/home/.ssh/id_ed25519"
    printf '127.0.0.1 localhost\n::1 localhost\n' >"$lab/etc/hosts"
    index=0
    for spec; do
        host=${spec%%=*} address=${spec#*=} system=
        check_name "$host"
        case $address in *=*) system=${address#*=} address=${address%%=*} ;; esac
        case $address in
        192.0.2.1 | 2001:db8::1) fail "$address is the controller's address" ;;
        192.0.2.?* | 2001:db8::?*) ;;
        *) fail "'$spec' is not HOST=ADDRESS with an address in 192.0.2.0/24 or 2001:db8::/64" ;;
        esac
        mkdir "$lab/hosts/$host"
        echo "$((index += 1)) $address" >"$lab/hosts/$host/address"
        [ -z "$system" ] || "$here/prepare.sh" system "$system" >"$lab/hosts/$host/layers"
        mkfifo "$lab/hosts/$host/booted"
        ssh-keygen -q -t ed25519 -N '' -C '' -f "$lab/hosts/$host/ssh_host_ed25519_key"
        read -r key <"$lab/hosts/$host/ssh_host_ed25519_key.pub"
        echo "$address,$host $key" >>"$lab/home/.ssh/known_hosts"
        echo "$address $host" >>"$lab/etc/hosts"
    done
}

# OpenSSH takes the home folder from passwd and not from $HOME, so the controller has a passwd of its own.
start_controller() {
    awk -F: -v OFS=: -v home="$lab/home" '$3 == 0 { $6 = home } 1' /etc/passwd >"$lab/etc/passwd"
    printf '%s\n' "HOME=$lab/home" "XDG_CACHE_HOME=$lab/home/.cache" "PATH=$lab/home/bin:$path" USER=root LANG=C.UTF-8 \
        >"$lab/environment"
    controller=$(
        (
            join controller
            # shellcheck disable=SC2016 # The inner shell expands these.
            exec setsid unshare --mount --net sh -ec '
                mount --bind "$1/etc/passwd" /etc/passwd
                mount --bind "$1/etc/hosts" /etc/hosts
                ip link set lo up
                ip link add br0 address 02:00:00:00:00:00 up type bridge mcast_snooping 0
                ip address add 192.0.2.1/24 dev br0
                if grep -q ^2001: /etc/hosts; then ip address add 2001:db8::1/64 dev br0 nodad; fi
                echo $$
                exec sleep infinity >/dev/null' - "$lab"
        ) </dev/null 2>"$lab/console" 9>&- &
    )
    [ -n "$controller" ] || fail "the controller did not start: $(cat "$lab/console")"
    echo "$controller" >"$lab/controller.pid"
}

# Sets $controller. A process id is believed only while that process is in the lab's cgroup.
find_controller() {
    [ -e "$lab/controller.pid" ] || fail "there is no lab $name: boot one with '$0 up $name 3'"
    read -r controller <"$lab/controller.pid"
    grep -qsx "$controller" "$unified/$group/controller/cgroup.procs" ||
        fail "the lab $name has stopped: remove it with '$0 down $name'"
}

# Sets $init to the host's systemd, and fails if the host is off.
find_init() {
    for root in $cgroups; do
        procs=$root/$group/host-$host/payload/init.scope/cgroup.procs
        [ -e "$procs" ] || continue
        while read -r init; do
            if grep -qs '^NSpid:.*[[:space:]]1$' "/proc/$init/status"; then return 0; fi
        done <"$procs"
    done
    return 1
}

power_on() (
    exec 3<>"$lab/hosts/$host/booted" 9>&-
    (
        join "host-$host"
        [ ! -e "$lab/for-kubernetes" ] || delegate_controllers
        # shellcheck disable=SC2016 # The inner shell expands these.
        exec setsid sh -c 'unshare --mount --net "$@" 3>&-; echo off >&3' - "$here/boot.sh" "$lab" "$host"
    ) </dev/null >"$lab/hosts/$host/console" 2>&1 &
    [ "$(timeout 120 head -n 1 <&3)" = up ] || fail "$host did not boot: $(cat "$lab/hosts/$host/console")"
    # The kernel may take a second to notice a link, and drops packets until it has.
    read -r index address <"$lab/hosts/$host/address"
    tries=0
    for link in "port$index" br0; do
        until nsenter --target "$controller" --net ip link show "$link" | grep -q 'state UP'; do
            [ $((tries += 1)) -lt 200 ] || fail "the link to $host stays down"
            sleep 0.05
        done
    done
)

# The cable goes first: a host that loses power does not close its connections.
power_off() {
    read -r index address <"$lab/hosts/$host/address"
    nsenter --target "$controller" --net ip link delete "port$index" 2>/dev/null || true
    kill_host
}

# Boots the hosts sixteen at a time.
boot_hosts() {
    while [ $# -gt 0 ]; do
        jobs='' count=0
        while [ $# -gt 0 ] && [ $((count += 1)) -le 16 ]; do
            host=${1%%=*}
            power_on &
            jobs="$jobs $!"
            shift
        done
        booted=true
        for job in $jobs; do wait "$job" || booted=false; done
        $booted || exit 1
    done
}

remove() {
    for folder in "$lab"/hosts/*; do
        host=${folder##*/}
        [ ! -e "$folder/v1-cgroups" ] || kill_host
    done
    kill_group "$group"
    [ -d "$lab" ] || return 0
    # The lock goes last, so that a removal that is cut short is swept up later.
    find "$lab" -mindepth 1 -maxdepth 1 ! -name holder.lock -exec rm -rf --one-file-system {} +
    rm -rf "$lab"
}

# Removes the labs whose holder was killed before it could.
sweep() (
    for lock in "$labs"/*/holder.lock; do
        { command exec 9<"$lock"; } 2>/dev/null || continue
        if flock --nonblock 9 && [ -e "$lock" ]; then
            folder=${lock%/*}
            select_lab "${folder##*/}"
            remove
        fi
    done
)

create() {
    for_kubernetes=false
    if [ "$1" = --kubernetes ]; then
        for_kubernetes=true
        shift
        [ $# -gt 0 ] || usage
    fi
    case $1 in
    '' | *[!0-9]*) ;;
    *)
        if [ $# -ne 1 ] || [ "$1" -lt 1 ] || [ "$1" -gt 244 ]; then fail "a lab has 1 to 244 numbered hosts"; fi
        # shellcheck disable=SC2046 # One word a host.
        set -- $(seq "$1" | awk '{ print "node" $1 "=192.0.2." $1 + 10 }')
        ;;
    esac
    layers=$("$here/prepare.sh")
    umask 022
    mkdir -p "$labs"
    sweep
    [ ! -e "$lab" ] || fail "the lab $name exists: remove it with '$0 down $name'"
    mkdir "$lab"
    trap remove EXIT
    trap 'exit 1' HUP INT PIPE TERM
    # The lock gets its name only once it is held, or another lab's sweep could take it first.
    exec 9>"$lab/holder.new"
    flock 9
    mv "$lab/holder.new" "$lab/holder.lock"
    echo "$layers" >"$lab/layers"
    [ -z "${QUORATE_LAB_SYNC:-}" ] || touch "$lab/real-sync"
    if $for_kubernetes; then touch "$lab/for-kubernetes"; fi
    describe_hosts "$@"
    start_controller
    boot_hosts "$@"
}

# Becomes a program on the controller, with the caller's environment.
enter_controller() {
    find_controller
    join controller
    exec nsenter --target "$controller" --mount --net env --chdir="$lab/work" "$@"
}

# Becomes a program inside $host.
enter_host() {
    find_init || fail "$host is off"
    exec env -i "PATH=$path" HOME=/root "TERM=${TERM:-dumb}" \
        nsenter --target "$init" --mount --uts --ipc --net --pid --root --wd "$@"
}

bridge_network() {
    find_controller
    addresses=$(cat "$lab"/hosts/*/address | tr ' ' =)
    case $addresses in *:*) fail "the bridge network needs an IPv4 address on every host" ;; esac
    for folder in "$lab"/hosts/*; do
        host=${folder##*/}
        read -r index address <"$folder/address"
        # shellcheck disable=SC2086 # One word a host.
        (enter_host sh -s "$index" $addresses) <"$here/bridge-network.sh"
    done
}

here=$(dirname "$(readlink -f "$0")")
labs=$(readlink -m "${QUORATE_LAB_DIR:-/var/lib/quorate-lab}")
path=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
# shellcheck source=tests/lab/cgroups.sh
. "$here/cgroups.sh"

case ${1:-}:$# in
list:1)
    [ ! -d "$labs" ] || ls "$labs"
    exit
    ;;
*:[01] | up:2 | hold:2 | host:2) usage ;;
esac
[ -w "$unified/cgroup.procs" ] || fail "the lab needs root and a writable cgroup v2 at $unified: run it with sudo"
command=$1
select_lab "$2"
shift 2

case $command:$# in
up:*)
    create "$@"
    rm "$lab/holder.lock"
    trap - EXIT
    echo "$lab"
    ;;
hold:*)
    create "$@"
    echo "$lab"
    read -r _ || true
    ;;
down:0) remove ;;
bridge-network:0) bridge_network ;;
enter:*) enter_controller "$@" ;;
controller:*)
    find_controller
    [ $# -gt 0 ] || set -- bash
    while read -r variable; do set -- "$variable" "$@"; done <"$lab/environment"
    enter_controller env -i "TERM=${TERM:-dumb}" ${NO_COLOR:+"NO_COLOR=$NO_COLOR"} "$@"
    ;;
host:*)
    select_host "$1"
    shift
    [ $# -gt 0 ] || set -- bash
    enter_host "$@"
    ;;
power-off:1 | power-on:1 | wipe:1)
    select_host "$1"
    find_controller
    if [ "$command" = power-on ] && find_init; then fail "$host is on already"; fi
    power_off
    [ "$command" != wipe ] || rm -rf "$lab/hosts/$host/disk" "$lab/hosts/$host/volumes"
    [ "$command" = power-off ] || power_on
    ;;
*) usage ;;
esac
