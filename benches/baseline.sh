#!/bin/bash
# baseline.sh ETCD_FOLDER ADDRESS...: the quickest way to a TLS etcd cluster by hand, as the user `ops`.
# It checks nothing, and is done when a write has gone through each member.
set -euo pipefail

programs=$1
shift
work=$(mktemp -d)
cd "$work"

remote() { ssh -o BatchMode=yes -o ControlMaster=auto -o ControlPersist=30 -o ControlPath="$work/%h" "ops@$1" "${@:2}"; }

on_all() {
    local address job jobs=()
    for address in "${@:2}"; do
        "$1" "$address" &
        jobs+=($!)
    done
    for job in "${jobs[@]}"; do wait "$job"; done
}

certify() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 \
        -subj "/CN=$1" -keyout "$1.key" -out "$1.crt" "${@:2}" 2>/dev/null
}

peers=$(for address; do printf '%s=https://%s:2380,' "$address" "$address"; done)

install_on() {
    certify "$1" -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE -addext "subjectAltName=IP:$1"
    local tls="cert-file=/opt/etcd/$1.crt key-file=/opt/etcd/$1.key trusted-ca-file=/opt/etcd/ca.crt client-cert-auth"
    cat >"$1.service" <<UNIT
[Service]
Type=notify
User=etcd
StateDirectory=etcd
Restart=on-failure
ExecStart=/opt/etcd/etcd --name=$1 --data-dir=/var/lib/etcd --initial-cluster=${peers%,} \\
  --listen-peer-urls=https://$1:2380 --initial-advertise-peer-urls=https://$1:2380 \\
  --listen-client-urls=https://$1:2379 --advertise-client-urls=https://$1:2379 \\
  --${tls// / --} --peer-${tls// / --peer-}
[Install]
WantedBy=multi-user.target
UNIT
    tar -c ca.crt "$1".{crt,key,service} -C "$programs" etcd etcdctl | remote "$1" "sudo sh -ec '
        useradd -r etcd; mkdir /opt/etcd; tar -x -C /opt/etcd; chown etcd /opt/etcd/*.key
        mv /opt/etcd/*.service /etc/systemd/system/etcd.service'"
}

start_on() { remote "$1" sudo systemctl -q enable --now etcd; }

write_through() {
    "$programs/etcdctl" --endpoints="https://$1:2379" --cacert=ca.crt --cert="$1.crt" --key="$1.key" \
        --dial-timeout=30s --command-timeout=30s put baseline "$1" >/dev/null
}

certify ca
on_all install_on "$@"
on_all start_on "$@"
on_all write_through "$@"
