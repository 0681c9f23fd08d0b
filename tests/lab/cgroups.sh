# shellcheck shell=sh
# The part of lab.sh that puts processes into cgroups, and ends them there.
# shellcheck disable=SC2154 # lab.sh sets $lab, $group and $host.

# Where cgroups v1 and v2 are both mounted, systemd-nspawn needs a place in each.
if [ -d /sys/fs/cgroup/unified ]; then
    unified=/sys/fs/cgroup/unified cgroups='/sys/fs/cgroup/unified /sys/fs/cgroup/systemd'
else
    unified=/sys/fs/cgroup cgroups=/sys/fs/cgroup
fi

# Moves the calling process, subshell or not, into a cgroup of the lab.
join() {
    for root in $cgroups; do
        [ -d "$root/$group/$1" ] || mkdir -p "$root/$group/$1"
        echo 0 >"$root/$group/$1/cgroup.procs"
    done
}

# Gives the host that the calling process is about to become the resource controllers that a kubelet requires.
delegate_controllers() {
    if [ "$unified" = /sys/fs/cgroup ]; then delegate_v2; else delegate_v1; fi
}

delegate_v2() {
    for parent in "$unified" "$unified/$group"; do
        sed 's/[^ ][^ ]*/+&/g' "$parent/cgroup.controllers" >"$parent/cgroup.subtree_control"
    done
}

# Each controller has a tree of its own. The host goes below the caller in each, and so stays within the caller's
# limits. Those places differ from caller to caller, so the host's folder lists them.
delegate_v1() {
    memberships=$(grep -v '^0:\|:name=' /proc/self/cgroup)
    for membership in $memberships; do
        membership=${membership#*:}
        parent=/sys/fs/cgroup/${membership%%:*}${membership#*:}
        own=${parent%/}/$group@$host
        echo "$own" >>"$lab/hosts/$host/v1-cgroups"
        mkdir -p "$own"
        # A cpuset accepts processes only once it has processors and memory.
        for setting in cpuset.cpus cpuset.mems; do
            [ ! -e "$own/$setting" ] || cat "$parent/$setting" >"$own/$setting"
        done
        echo 0 >"$own/cgroup.procs"
    done
}

# Kills everything in a cgroup at once, and removes the cgroup.
kill_group() {
    for root in $cgroups; do remove_cgroup "$root/$1"; done
}

remove_cgroup() {
    tries=0
    while [ -d "$1" ]; do
        [ ! -e "$1/cgroup.kill" ] || echo 1 >"$1/cgroup.kill"
        if find "$1" -depth -type d -delete 2>/dev/null; then break; fi
        [ $((tries += 1)) -lt 1200 ] || fail "the processes in $1 do not end"
        sleep 0.05
    done
}

# Kills $host, and removes all of its cgroups.
kill_host() {
    record=$lab/hosts/$host/v1-cgroups
    if [ -e "$record" ]; then
        # A container that runc has frozen dies only when it is thawed. The kill comes first, so that runc freezes no more.
        [ ! -d "$unified/$group/host-$host" ] || echo 1 >"$unified/$group/host-$host/cgroup.kill"
        while read -r own; do
            [ ! -e "$own/freezer.state" ] ||
                find "$own" -name freezer.state -exec sh -c 'for state; do echo THAWED >"$state"; done' - {} + ||
                true
        done <"$record" 2>/dev/null
        while read -r own; do remove_cgroup "$own"; done <"$record"
        rm -f "$record"
    fi
    kill_group "$group/host-$host"
}
