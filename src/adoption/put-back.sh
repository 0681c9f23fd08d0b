#!/bin/sh
# Undoes a conversion, however far it came, and starts the old unit. A second run finishes a first that was cut short.
# Arguments: the folder of the copies, or nothing if no file was replaced; the old unit; `true` if it was enabled; the
# data folder; its old owner.
folder=$1 unit=$2 was_enabled=$3 data_dir=$4 owner=$5

if [ -n "$folder" ]; then
    for name in etcd.service "$unit"; do
        systemctl --quiet --no-reload disable -- "$name" 2>/dev/null || :
        # Status 5 means that there is no such unit.
        systemctl stop -- "$name" 2>/dev/null || [ $? = 5 ]
    done
    chown -- "$owner" "$data_dir/"
    chown -Rh -- "$owner" "$data_dir/member/"
    while read -r path; do
        if [ -e "$folder$path" ] || [ -L "$folder$path" ]; then
            cp -a --remove-destination -- "$folder$path" "$path"
        else
            rm -f -- "$path"
        fi
        # The marker comes last, and says until then that there is something to undo.
        if [ -d "${path%/*}" ]; then sync -f -- "${path%/*}"; fi
    done <"$folder/paths"
fi
systemctl daemon-reload
if [ "$was_enabled" = true ]; then systemctl --quiet enable -- "$unit"; fi
systemctl reset-failed -- "$unit" 2>/dev/null || :
systemctl --no-block start -- "$unit"
