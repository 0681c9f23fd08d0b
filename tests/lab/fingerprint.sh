#!/bin/sh
# Lists, inside a host, all that a run which changes nothing must leave as it is.
set -eu

list() {
    find /etc /usr/local /var/lib /var/backups /opt /home /root /tmp /var/tmp -ignore_readdir_race \
        \( -path '*/member/*' -o -path /var/lib/systemd -o -path /var/lib/sudo -o -path /var/lib/dpkg/info \
        -o -name 'systemd-private-*' \) -prune -o "$@"
}

# A folder's time is left out: a file that came and went changes it.
list -type d -printf '%p/ %u:%g %m\n' -o -printf '%p %u:%g %m %T@ %l\n'
list -type f -exec cksum {} +
systemctl show --property=MainPID,InvocationID etcd.service | sed 's/^/etcd.service /'
