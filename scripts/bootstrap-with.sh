#!/bin/sh
# bootstrap-with.sh (PACKAGE.deb | COMMAND...): has that quorate make three lab hosts an etcd cluster, which etcdctl checks.
# A command runs on the lab's controller. A .deb is installed on a fourth host, which then serves as the controller.
set -eu

tools=$(dirname "$(readlink -f "$0")")/../tests/lab
layers=$("$tools/prepare.sh")
etcd=$(readlink -f "${QUORATE_TEST_ETCD:-${layers%%/settings-*}/etcd-forky}")
name=install-$$
case $1 in
*.deb) package=$1 hosts=4 ;;
*) package='' hosts=3 ;;
esac

on_controller() {
    if [ -n "$package" ]; then
        "$tools/lab.sh" host "$name" node4 env --chdir=/root "$@"
    else
        "$tools/lab.sh" controller "$name" "$@"
    fi
}

install_package() {
    tar -c -C "$lab/home" .ssh/id_ed25519 .ssh/known_hosts | on_controller tar -x
    on_controller tee quorate.deb <"$package" >/dev/null
    # The lab's image leaves out the manuals of its packages.
    on_controller dpkg --path-include='/usr/share/*' --install quorate.deb
    on_controller test -s /usr/share/man/man1/quorate-up.1.gz
    on_controller bash -ec '. /usr/share/bash-completion/completions/quorate; complete -p quorate'
    on_controller fish -c 'complete --do-complete "quorate prefl"' | grep ^preflight
}

trap '"$tools/lab.sh" down "$name"' EXIT
trap 'exit 1' HUP INT TERM
lab=$("$tools/lab.sh" up "$name" "$hosts")

if [ -n "$package" ]; then
    install_package
    set -- quorate
fi
on_controller mkdir etcd
tar -c --dereference -C "$etcd" . | on_controller tar -x -C etcd
# A quorate for another processor cannot run this etcd to learn its version.
version=$("$etcd/etcd" --version | sed -n 's/^etcd Version: //p')
on_controller tee inventory.yaml >/dev/null <<INVENTORY
ssh: { user: ops }
hosts:
  node1: { address: 192.0.2.11, roles: [etcd] }
  node2: { address: 192.0.2.12, roles: [etcd] }
  node3: { address: 192.0.2.13, roles: [etcd] }
etcd: { source: ./etcd, version: $version }
INVENTORY

on_controller sh -es -- "$@" <<'CHECK'
"$@" up </dev/null
settings=$("$@" env </dev/null)
eval "$settings"
etcd/etcdctl put installed yes
unset ETCDCTL_ENDPOINTS
for address in 192.0.2.11 192.0.2.12 192.0.2.13; do
    value=$(etcd/etcdctl --endpoints "https://$address:2379" get installed --print-value-only)
    echo "etcdctl reads '$value' from $address."
    [ "$value" = yes ]
done
CHECK
