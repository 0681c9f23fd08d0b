#!/bin/sh
# Tries all flows at once. Prints logger's errors, and then the token and the exit status of each flow.
# Arguments: how many polls of 50 ms to allow, the bytes of padding, then five for each flow: its token, what to send,
# the protocol, the address and the port.
polls=$1 padding=$(printf "%0$2d" 0)
shift 2

send() {
    exec logger --rfc5424=notq,notime,nohost --tag quorate --size 65000 "--$1" --server "$2" --port "$3" 2>&1
}

printf '\n==> errors <==\n'
senders=
while [ $# -gt 0 ]; do
    if [ "$2" = nothing ]; then
        send "$3" "$4" "$5" </dev/null &
    else
        if [ "$2" = padded ]; then more=$padding; else more=$1; fi
        send "$3" "$4" "$5" <<LINES &
$1
$more
LINES
    fi
    senders="$senders $!:$1"
    shift 5
done

# While a sender waits for the processor and not for the network, polls are not counted, and the pauses grow.
set -- 0.01 0.02 0.04 0.08 0.15 0.3 0.5 0.5 0.5 1 1 1 1 2 2 2 4 4
unfinished=$senders pause=0.01
while [ -n "$unfinished" ] && [ "$polls" -ge 0 ]; do
    sleep "$pause"
    earlier=$unfinished unfinished='' pause=0.05 busy=false
    for sender in $earlier; do
        if read -r _ _ state parent _ 2>/dev/null <"/proc/${sender%:*}/stat" && [ "$parent" = $$ ] && [ "$state" != Z ]; then
            unfinished="$unfinished ${sender%:*}"
            [ "$state" = S ] || busy=true
        fi
    done
    if $busy && [ $# -gt 0 ]; then
        pause=$1
        shift
    else
        polls=$((polls - 1))
    fi
done
for sender in $unfinished; do kill -KILL "$sender" 2>/dev/null || :; done

printf '\n==> statuses <==\n'
for sender in $senders; do
    status=0
    wait "${sender%:*}" 2>/dev/null || status=$?
    printf '%s %s\n' "${sender#*:}" "$status"
done
