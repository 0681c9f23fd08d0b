#!/bin/sh
# Runs once inside the image: puts sudo-rs and uutils in the place of sudo and GNU's coreutils, as Ubuntu does.
set -eu

ln -sf sudo-rs /usr/bin/sudo
for program in /usr/lib/cargo/bin/coreutils/*; do
    name=${program##*/}
    if grep -qx "/usr/bin/$name" -F /var/lib/dpkg/info/coreutils.list; then ln -sf "$program" "/usr/bin/$name"; fi
done
