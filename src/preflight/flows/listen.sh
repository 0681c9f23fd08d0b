#!/bin/sh
# Starts listeners that log what reaches them, and prints the id of their process group once all are bound.
# The listeners end with the SSH session, or after a minute. Their log is unlinked, so collect.sh reads it through
# /proc.
# Arguments: the run's nonce, then pairs of a protocol and ADDRESS:PORT.
exec 3>>"/run/quorate-probe.$1"
rm -f -- "/run/quorate-probe.$1"

# The reader stops itself with SIGSTOP. That keeps its connection open for `ss` to measure, without a further program.
# shellcheck disable=SC2016 # The inner shells expand these.
reader='read -r line; case $line in *"$0"*) printf "heard %s %s\n" $$ "$line" >&2; kill -STOP $$ ;; esac'
# `timeout` is the leader of the process group.
# shellcheck disable=SC2016
SYSTEMD_LOG_TARGET=console SYSTEMD_LOG_LEVEL=info SYSTEMD_LOG_COLOR=0 timeout -s KILL 60 sh -c '
    session=$1 reader=$2 nonce=$3 streams=
    shift 3
    set -f
    while [ $# -gt 0 ]; do
        case $1 in
        tcp) streams="$streams --listen=$2" ;;
        udp) systemd-socket-activate --datagram --listen="$2" --inetd dd bs=512 of=/dev/stderr oflag=append conv=notrunc & ;;
        esac
        shift 2
    done
    if [ -n "$streams" ]; then systemd-socket-activate $streams --accept --inetd -- sh -c "$reader" "$nonce" & fi
    tail --pid="$session" -s 0.3 -f /dev/null
    kill -KILL "-$PPID"' quorate-probe "$PPID" "$reader" "$@" </dev/null >&3 2>&3 3>&- &
group=$!

# The pauses grow, because polling takes processor time from a host that is already busy.
for pause in 0.01 0.01 0.02 0.04 0.08 0.15 0.3 0.5 0.5 0.5 1 1 1 1 2 2 2 4 4; do
    sleep $pause
    waiting=$(($# / 2))
    while read -r line; do
        case $line in
        *'Listening on'*) waiting=$((waiting - 1)) ;;
        *[Ff]ailed* | *'not found'*) break 2 ;;
        esac
    done </proc/self/fd/3
    if [ "$waiting" -le 0 ]; then
        echo "$group"
        exit 0
    fi
done
kill -KILL "-$group" 2>/dev/null || :
printf '%s\n' "${line:-no listener came up}" >&2
exit 1
