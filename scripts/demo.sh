#!/bin/sh
# demo.sh QUORATE: boots the lab `demo` and has that binary make an etcd cluster of its three hosts.
set -eu

quorate=$(readlink -f "$1")
tools=$(dirname "$(readlink -f "$0")")/../tests/lab
layers=$("$tools/prepare.sh")
etcd=$(readlink -f "${QUORATE_TEST_ETCD:-${layers%%/settings-*}/etcd-forky}")

if "$tools/lab.sh" list | grep -qx demo; then echo "Removing the earlier demo."; fi
"$tools/lab.sh" down demo
echo "Booting three hosts."
lab=$("$tools/lab.sh" up demo 3)
trap '[ $? -eq 0 ] || echo "The hosts are still there: look with make demo-shell, remove them with make demo-down." >&2' EXIT

mkdir "$lab/home/bin"
ln -s "$quorate" "$lab/home/bin/quorate"
ln -s "$etcd/etcdctl" "$lab/home/bin/etcdctl"
ln -s "$etcd" "$lab/work/etcd"
cat >"$lab/work/inventory.yaml" <<'INVENTORY'
name: demo
ssh:
  user: ops
hosts:
  node1: { address: 192.0.2.11, roles: [etcd] }
  node2: { address: 192.0.2.12, roles: [etcd] }
  node3: { address: 192.0.2.13, roles: [etcd] }
etcd:
  source: ./etcd
INVENTORY

for command in up status; do
    printf '\n$ quorate %s\n' "$command"
    "$tools/lab.sh" controller demo quorate "$command"
done

cat <<'HELP'

The cluster runs in a network of its own. To play with it, open a shell on its controller:

  make demo-shell
    eval "$(quorate env)"
    etcdctl put greeting hello
    ssh ops@node2 sudo systemctl stop etcd
    quorate status
    quorate up
    exit

To remove it:

  make demo-down
HELP
