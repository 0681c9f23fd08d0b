#!/bin/sh
# Copies the files that a conversion replaces, and lists their paths in that order for put-back.sh.
# Arguments: the folder for the copies, and the paths.
folder=$1 partial=$1.partial
shift

rm -rf --one-file-system -- "$partial"
# The copies may be private keys.
mkdir -m 700 -- "$partial"
printf '%s\n' "$@" >"$partial/paths"
for path; do
    if [ -e "$path" ] || [ -L "$path" ]; then
        mkdir -p -- "$partial${path%/*}"
        cp -a -- "$path" "$partial$path"
    fi
done
sync -f -- "$partial"
if [ -e "$folder" ]; then mv -T -- "$folder" "$(mktemp -d -- "$folder.aside-$(date -u +%Y%m%dT%H%M%SZ)-XXXX")"; fi
mv -T -- "$partial" "$folder"
sync -d -- "${folder%/*}"
