#!/bin/sh
# Prints what helps to find a fault on this host. Each part follows a line with the mark $1 and the part's name.
# Only the files that are named here are read, and none of them is a key, a kubeconfig or etcd's data.
mark=$1
part() {
    printf '\n%s%s\n' "$mark" "$1"
    shift
    timeout 10 "$@" 2>&1 | tail -c 4000000 || :
}

part facts.txt sh -c 'date -u; uname -a; cat /etc/os-release /proc/loadavg /proc/uptime /proc/meminfo /proc/swaps; nproc'
part disks.txt sh -c 'df -lh; df -li'
part network.txt sh -c 'ip address; ip route; ip -6 route; ss -lntup'
part firewall.txt sh -c 'nft list ruleset || iptables-save'
part files.txt sh -c 'ls -lR /etc/etcd /etc/calico /etc/kubernetes /usr/local/bin /etc/quorate/bin/ 2>/dev/null'
part journal/kernel.txt journalctl -qk --no-pager -o short-iso -p warning -n 300

for unit in etcd etcd-backup calico-node containerd kubelet quorate-api-proxy; do
    if [ "$(systemctl show -p LoadState --value "$unit.service")" = loaded ]; then
        part "units/$unit.txt" sh -c "systemctl cat $unit.service; systemctl status --no-pager -n 0 $unit.service"
        part "journal/$unit.txt" journalctl -qa --no-pager -o short-iso -n 2000 -u "$unit.service"
    fi
done

for file in /etc/etcd/etcd.yaml /etc/etcd/etcdctl.env /etc/etcd/quorate.json /etc/etcd/restore.json \
    /etc/calico/calico.env /etc/cni/net.d/10-calico.conflist /etc/containerd/config.toml /var/lib/kubelet/config.yaml \
    /etc/kubernetes/manifests/kube-*.yaml; do
    if [ -f "$file" ]; then part "files$file" cat -- "$file"; fi
done
