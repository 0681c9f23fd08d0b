#!/bin/sh
# Prints whether the backup timer runs, when it was installed, and when each of its snapshots was saved.
# Arguments: the timer's unit and its file, the folder of snapshots, and the start of their names.
if systemctl --quiet is-active -- "$1" && systemctl --quiet is-enabled -- "$1"; then echo running; fi
stat -c 'installed %Y' -- "$2"
# The folder may be on a network mount that hangs.
# shellcheck disable=SC2016
timeout 2 sh -c 'stat -c "saved %Y" -- "$1"-????????T??????Z.db' sh "$3/$4" 2>/dev/null | sort | tail -n 1
