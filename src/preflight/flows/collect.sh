#!/bin/sh
# Prints the listeners' log and the kernel's statistics for the connections to a port, and then stops the listeners.
# Arguments: the listeners' process group, the port, how many times to poll the log, then the tokens to wait for. The
# process group and the port may be empty. With no polls, the senders may still be at work: the script then fails, and
# leaves the listeners alone, unless all tokens arrive very soon.
group=$1 port=$2 polls=$3
shift 3

has_all() {
    for token; do
        case $log in *"$token"*) ;; *) return 1 ;; esac
    done
}

if [ "$polls" = 0 ]; then
    for pause in 0.005 0.01 0.01 0.015 0.02 0.04 ''; do
        if log=$(cat "/proc/$group/fd/2") && has_all "$@"; then break; fi
        [ -n "$pause" ]
        sleep "$pause"
    done
fi
if [ -n "$group" ]; then
    trap '[ ! -d "/proc/$group" ] || kill -KILL "-$group"' EXIT
    # A poll is not counted if the log has grown since the last poll, up to a limit of `grace` polls.
    size=0 grace=100
    while log=$(cat "/proc/$group/fd/2") && ! has_all "$@"; do
        if [ ${#log} = "$size" ] || [ $((grace -= 1)) -lt 0 ]; then
            [ $((polls -= 1)) -gt 0 ] || break
        fi
        size=${#log}
        sleep 0.04
    done
    [ -n "$log" ]
    printf '\n==> log <==\n%s\n' "$log"
fi
if [ -n "$port" ]; then
    printf '\n==> connections <==\n'
    ss -Htni "sport = :$port" || :
fi
