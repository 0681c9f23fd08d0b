#!/bin/sh
# Prints the listeners' log, and the kernel's figures for the connections to a port.
# Arguments: the listeners' process group or nothing, the port or nothing, how often to look, then the tokens to await.
group=$1 port=$2 polls=$3
shift 3

has_all() {
    for token; do
        case $log in *"$token"*) ;; *) return 1 ;; esac
    done
}

if [ -n "$group" ]; then
    # A look is not counted while the listeners are still catching up, within reason.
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
