#!/bin/sh
# dist.sh TARGET: builds in TARGET/dist the Linux release where this machine can, and otherwise an archive for this machine.
set -eu

parts=$(dirname "$0")/dist

if [ "$(uname -sm)" = "Linux x86_64" ] && command -v micromamba >/dev/null && command -v dpkg-deb >/dev/null; then
    exec "$parts/linux.sh" "$1"
fi
"$parts/native.sh" "$1"
if [ "$(uname -s)" = Linux ]; then
    echo "warning: this archive is no release, because it may need a glibc as new as this machine's." >&2
    echo "To build the archives and .debs of a release, run this on Debian or Ubuntu on amd64, with micromamba." >&2
fi
