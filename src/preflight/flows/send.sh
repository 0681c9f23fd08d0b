#!/bin/sh
# Tries flows, all at once, and prints for each its token, the status of the attempt, and what logger said.
# Arguments: the seconds to allow, the bytes of padding, then for each flow: token, what to send, protocol, address and port.
limit=$1 padding=$(printf "%0$2d" 0)
shift 2

send() {
    LC_ALL=C timeout "$limit" logger --rfc5424=notq,notime,nohost --tag quorate --size 65000 \
        "--$1" --server "$2" --port "$3" 2>&1
}

while [ $# -gt 0 ]; do
    {
        status=0
        case $2 in
        nothing) said=$(send "$3" "$4" "$5" </dev/null) || status=$? ;;
        *)
            if [ "$2" = padded ]; then more=$padding; else more=$1; fi
            said=$(
                send "$3" "$4" "$5" <<LINES
$1
$more
LINES
            ) || status=$?
            ;;
        esac
        printf '%s %s %s\n' "$1" "$status" "$said"
    } &
    shift 5
done
wait
