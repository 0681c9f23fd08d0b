#!/bin/sh
# Prints whether the backup timer runs, when it was installed, whether its last run has failed, and when its newest
# snapshot was saved.
# Arguments: the timer's unit and its file, the folder of snapshots, the start of their names, and the timer's service.
if systemctl --quiet is-active -- "$1" && systemctl --quiet is-enabled -- "$1"; then echo running; fi
stat -c 'installed %Y' -- "$2"
if systemctl --quiet is-failed -- "$5"; then
    echo "failed $(systemctl show -p ExecMainStatus --value -- "$5")"
    timeout 2 journalctl -qa --no-pager -o cat -n 3 -t sh -u "$5" | sed 's/^/said /'
fi
# The folder may be on a network mount that hangs.
# shellcheck disable=SC2016
timeout 2 sh -c 'stat -c "saved %Y" -- "$1"-????????T??????Z.db' sh "$3/$4" 2>/dev/null | sort | tail -n 1
