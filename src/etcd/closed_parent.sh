#!/bin/sh
# Prints the first parent of a folder that the user etcd cannot enter, if there is one. Argument: the folder.

# Prints the parents of a path that exist, from the top down.
parents() {
    if [ -n "${1%/*}" ]; then parents "${1%/*}"; fi
    if [ -d "${1%/*}/" ]; then printf '%s\n' "${1%/*}/"; fi
}

# The kernel is asked in etcd's name, so that groups and ACLs count. Until the user exists, an id that owns nothing
# stands in for it. Without root this prints nothing.
as_etcd() {
    if group=$(id -g etcd); then
        setpriv --reuid=etcd --regid="$group" --init-groups "$@"
    else
        group=$(getent group etcd | cut -d: -f3)
        setpriv --reuid=65533 --regid="${group:-65533}" --clear-groups "$@"
    fi
}

# shellcheck disable=SC2016 # The inner shell expands the variable.
{ parents "$(realpath -m -- "$1" || echo "$1")" && parents "$1"; } 2>/dev/null |
    as_etcd sh -c 'while read -r parent; do (cd "$parent") || { echo "${parent%/}"; break; }; done' 2>/dev/null || :
