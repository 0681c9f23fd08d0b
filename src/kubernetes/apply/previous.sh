#!/bin/sh
# Arguments: `save` or `restore`, the folder of the copies, and for `save` the paths of the files.
# Copies that exist are the last ones known to work, so `save` keeps them. `restore` prints each path that it puts back.
verb=$1 folder=$2
shift 2
if [ "$verb" = restore ]; then
    while read -r path; do
        new="${path%/*}/.${path##*/}.new"
        cp -p -- "$folder$path" "$new" && sync -d -- "$new" && mv -fT -- "$new" "$path"
        echo "$path"
    done <"$folder/paths"
elif [ ! -d "$folder" ]; then
    rm -rf -- "$folder.partial"
    install -d -m 700 -- "$folder.partial"
    for path; do
        if [ -f "$path" ]; then cp -p --parents -- "$path" "$folder.partial" && echo "$path"; fi
    done >"$folder.partial/paths"
    sync -f -- "$folder.partial"
    mv -T -- "$folder.partial" "$folder"
    sync -d -- "${folder%/*}"
fi
