#!/bin/sh
# shellcheck disable=SC2086 # Lists are split on purpose.
# Carries out a list of verbs, each followed by a fixed number of arguments. The contents of files come on stdin.
# `sync` has -d, because without an option the one from uutils ignores its operands and flushes every disk.

# A list of paths has one on each line, so that one run of a program can deal with them all.
set -f
IFS='
'

# Sets $new to the temporary path under which the file $1 is uploaded.
set_upload_path() { new="${1%/*}/.${1##*/}.new"; }

# Works like set_upload_path, and makes sure that the path is free and that its folder exists.
clear_upload_path() {
    set_upload_path "$1"
    arrived=$arrived$new$IFS
    if [ ! -d "${1%/*}" ]; then mkdir -p -- "${1%/*}"; fi
    if [ -e "$new" ] || [ -L "$new" ]; then rm -f -- "$new"; fi
}

# stage_texts END PATH...: the shell itself writes $texts.
stage_texts() {
    newline=$IFS IFS=$1
    shift
    for text in $texts; do
        IFS=$newline
        clear_upload_path "$1"
        umask 077 && set -C
        printf %s "$text" >"$new" || abort "$1 could not be written"
        umask 022 && set +C
        shift
    done
}

# Removes the uploaded files and exits with the message $1. No file has been replaced yet, so none is left changed.
abort() {
    rm -f -- $arrived
    echo "$1" >&2
    exit 1
}
arrived=

relabel() {
    if command -v restorecon >/dev/null; then restorecon -- "$@" || :; fi
}

while [ $# -gt 0 ]; do
    case $1 in
    user) # NAME
        if ! id -u "$2" >/dev/null 2>&1; then
            systemd-sysusers --inline "u $2 - $2" 2>/dev/null || useradd --system --no-create-home --shell /bin/false "$2"
        fi
        shift 2
        ;;
    folder) # PATH OWNER MODE
        install -d -o "$3" -m "00$4" -- "$2"
        relabel "$2"
        shift 4
        ;;
    own) # PATH OWNER MODE: if PATH exists, sets its mode, and the owner of it and of everything inside.
        if [ -e "$2" ]; then chown -Rh -- "$3:" "$2" && chmod -- "00$4" "$2"; fi
        shift 4
        ;;
    stage) # PATH BYTES
        clear_upload_path "$2"
        (umask 077 && exec dd of="$new" bs=1M count="$3" iflag=count_bytes,fullblock conv=excl status=none) ||
            abort "$2 could not be written"
        [ "$(stat -c %s -- "$new")" = "$3" ] || abort "$2 was not uploaded completely"
        shift 3
        ;;
    stage-texts) # PATHS BYTES END: the rest of stdin has the text of each file, and after each text the character END.
        texts=$(cat)
        [ ${#texts} = "$3" ] || abort 'the files were not uploaded completely'
        stage_texts "$4" $2
        shift 4
        ;;
    accept) # PATHS OWNER MODE
        staged=
        for path in $2; do
            set_upload_path "$path"
            staged=$staged$new$IFS
        done
        if [ "$3" != root ]; then chown -- "$3:" $staged; fi
        chmod -- "$4" $staged || abort 'the files could not be given their mode'
        shift 4
        ;;
    stage-copy) # FROM PATH
        clear_upload_path "$3"
        install -m 755 -- "$2" "$new" || abort "$2 could not be copied to $3"
        shift 3
        ;;
    stage-link) # FROM PATH: FROM is copied if it is on another file system, or has been installed before.
        clear_upload_path "$3"
        if [ "$(stat -c %h -- "$2")" != 1 ] || ! ln -fT -- "$2" "$new" 2>/dev/null; then
            install -T -- "$2" "$new" || abort "the new $3 could not be put in place"
        fi
        shift 3
        ;;
    try) # PATH TEXT OPTION: the uploaded program must run, and print TEXT as its version when given OPTION.
        set_upload_path "$2"
        said=$("$new" "$4" 2>&1) || :
        case "$said " in
        *" $3"[!0-9]*) ;;
        *) abort "$2 does not run as version $3: $said" ;;
        esac
        shift 4
        ;;
    sync-uploads) # This verb ends the first phase.
        [ -z "$arrived" ] || sync -d -- $arrived || abort 'the files could not be written to disk'
        shift
        ;;
    keep) # PATH: an existing PATH.previous is the last copy known to work, so it is not replaced.
        if [ -f "$2" ] && [ ! -e "$2.previous" ]; then ln -- "$2" "$2.previous"; fi
        shift 2
        ;;
    commit) # PATH
        set_upload_path "$2"
        mv -fT -- "$new" "$2"
        relabel "$2"
        shift 2
        ;;
    link) # TARGET PATH
        ln -sfT -- "$2" "$3"
        shift 3
        ;;
    record-link) # TARGET PATH: like link, but the link is on disk before the next verb begins.
        mkdir -p -- "${3%/*}"
        if [ ! -L "$3" ]; then ln -sT -- "$2" "$3" && sync -d -- "${3%/*}" "${3%/*/*}"; fi
        shift 3
        ;;
    forget-link) # PATH UNITS: removes the link and its empty folder, unless one of the units is still installed.
        is_needed=false
        for unit in $3; do
            if [ -f "/etc/systemd/system/$unit" ]; then is_needed=true; fi
        done
        if [ -L "$2" ] && ! $is_needed; then
            rm -f -- "$2"
            rmdir -- "${2%/*}" 2>/dev/null || :
        fi
        shift 3
        ;;
    put-back) # PATH
        if [ -e "$2.previous" ]; then
            if [ "$(stat -c %i -- "$2" 2>/dev/null)" = "$(stat -c %i -- "$2.previous")" ]; then
                rm -f -- "$2.previous"
            else
                mv -fT -- "$2.previous" "$2"
            fi
        fi
        shift 2
        ;;
    remove) # PATH
        if [ -e "$2" ] || [ -L "$2" ]; then rm -f -- "$2"; fi
        shift 2
        ;;
    remove-tree) # FOLDER
        rm -rf --one-file-system -- "$2"
        shift 2
        ;;
    remove-if-empty) # FOLDER
        rmdir -- "$2" 2>/dev/null || :
        shift 2
        ;;
    rename) # FROM TO
        mv -T -- "$2" "$3"
        sync -d -- "${3%/*}"
        shift 3
        ;;
    set-aside) # PATH: renames PATH to a unique name in the same folder.
        if [ -e "$2" ]; then
            aside=$(mktemp -d -- "$2.aside-$(date -u +%Y%m%dT%H%M%SZ)-XXXX")
            mv -T -- "$2" "$aside"
            sync -d -- "${2%/*}"
        fi
        shift 2
        ;;
    unless-same) # PATH OTHER: skips the set-aside that follows, if both paths lead to one folder.
        if [ "$(stat -Lc '%d %i' -- "$2")" = "$(stat -Lc '%d %i' -- "$3")" ]; then shift 5; else shift 3; fi
        ;;
    copy) # FROM TO: a copy that fails does not stay to fill the disk.
        cp -aT -- "$2" "$3" || { rm -rf --one-file-system -- "$3" && exit 1; }
        sync -f -- "$3"
        shift 3
        ;;
    sync) # FOLDERS
        sync -d -- $2
        shift 2
        ;;
    reload)
        systemctl daemon-reload
        shift
        ;;
    enable) # UNIT
        systemctl --quiet --no-reload enable -- "$2"
        shift 2
        ;;
    enable-new) # UNIT_FILE FOLDER: makes the link that `systemctl enable` would make.
        if [ ! -d "$3" ]; then mkdir -- "$3"; fi
        ln -sf -t "$3" -- "$2"
        relabel "$3" "$3/${2##*/}"
        shift 3
        ;;
    disable) # UNIT
        if systemctl --quiet is-enabled -- "$2" 2>/dev/null; then systemctl --quiet --no-reload disable -- "$2"; fi
        shift 2
        ;;
    start) # UNIT: does not wait, because a member becomes ready only once there is a quorum.
        systemctl --no-block start -- "$2"
        shift 2
        ;;
    start-and-linger) # UNIT: waits up to 2 s. systemd then keeps starting the unit, and quorate checks it later.
        timeout 2 systemctl start -- "$2" 2>/dev/null || [ $? != 124 ] || systemctl --no-block start -- "$2"
        shift 2
        ;;
    stop) # UNIT: status 5 means that there is no such unit.
        systemctl stop -- "$2" 2>/dev/null || [ $? = 5 ] || systemctl stop -- "$2"
        systemctl reset-failed -- "$2" 2>/dev/null || :
        shift 2
        ;;
    await) # PATH: waits up to about a second for PATH to exist.
        tries=0
        while [ ! -e "$2" ] && [ $((tries += 1)) -le 60 ]; do sleep 0.015; done
        shift 2
        ;;
    *)
        echo "unknown verb $1" >&2
        exit 2
        ;;
    esac
done
