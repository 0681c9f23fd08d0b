#!/bin/sh
# Prints the facts for Calico's checks: routes, kernel modules, sysctls, and the config of firewalld, NetworkManager
# and networkd.
# Arguments: -4 or -6, kernel config options joined by |, then the names of modules and the paths of sysctls.
section() { printf '\n==> %s <==\n' "$1"; }

section routes
ip -o "$1" route show 2>/dev/null || :
options=$2
shift 2

read -r release </proc/sys/kernel/osrelease
unknown=false
for name; do
    case $name in
    /*)
        section "$name"
        cat -- "$name" 2>/dev/null || :
        ;;
    *)
        section "module $name"
        if [ -d "/sys/module/$name" ]; then
            echo loaded
        elif [ -e "/lib/modules/$release/modules.dep" ] && command -v modprobe >/dev/null; then
            modprobe --dry-run --verbose -- "$name" 2>/dev/null && echo found || echo absent
        else
            unknown=true
        fi
        ;;
    esac
done
if $unknown; then
    section kernel-config
    { zcat /proc/config.gz || cat "/boot/config-$release"; } 2>/dev/null |
        if command -v grep >/dev/null; then grep -E "^CONFIG_($options)="; else cat; fi || :
fi

if [ -L /run/systemd/units/invocation:firewalld.service ]; then
    section trusted-sources
    firewall-cmd --zone=trusted --list-sources 2>/dev/null || :
    section default-zone
    firewall-cmd --get-default-zone 2>/dev/null || :
fi

set -- /proc/sys/kernel/modules_disabled
if [ -L /run/systemd/units/invocation:NetworkManager.service ]; then
    set -- "$@" /etc/NetworkManager/NetworkManager.conf /etc/NetworkManager/conf.d/*.conf \
        /run/NetworkManager/conf.d/*.conf /usr/lib/NetworkManager/conf.d/*.conf
fi
if [ -L /run/systemd/units/invocation:systemd-networkd.service ]; then
    set -- "$@" /etc/systemd/network/*.network /run/systemd/network/*.network /usr/lib/systemd/network/*.network
fi
echo
tail -vn+1 -- "$@" 2>/dev/null || :
