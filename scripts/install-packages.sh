#!/bin/sh
# Installs those of the named Debian or Ubuntu packages that are missing, and says which.
set -eu

if ! command -v apt-get >/dev/null; then
    echo "This is not Debian or Ubuntu. Going on as if the like of these were installed: $*" >&2
    exit 0
fi

for package; do
    shift
    # shellcheck disable=SC2016 # The format is dpkg's.
    dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
        set -- "$@" "$package"
done
[ $# -gt 0 ] || exit 0

apt_get() {
    # On a machine that has just booted, unattended upgrades may hold dpkg's lock.
    "$(dirname "$0")/as-root.sh" env DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 \
        apt-get -qq -o DPkg::Lock::Timeout=300 -o Acquire::Retries=3 -o Dpkg::Use-Pty=0 "$@" >/dev/null
}

echo "Missing, and now being installed with apt: $*" >&2
apt_get update || echo "apt could not refresh every list. Going on with those that it has." >&2
apt_get install --yes --no-install-recommends "$@"
