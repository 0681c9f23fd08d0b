#!/bin/sh
# Runs a command as root: as it is, or through sudo with the settings that the lab and the tests read.
set -eu

# After a plain `su`, root's PATH has no sbin.
[ "$(id -u)" -ne 0 ] || PATH=$PATH:/usr/sbin:/sbin exec "$@"

if ! command -v sudo >/dev/null; then
    echo "error: '$*' needs root, and there is no sudo: run this again as root" >&2
    exit 1
fi
keep=$(env | sed -nE 's/^((QUORATE|RUST)_[A-Z0-9_]+|(https?|no)_proxy)=.*/\1/p' | paste -sd, -)
exec sudo ${keep:+"--preserve-env=$keep"} -- "$@"
