# shellcheck shell=sh
# The root shell of a session. Each request is one line, which calls a function below and may be followed by input.
# Each reply is: stdout, the mark, the status, a space, stderr, the mark. An empty line is a heartbeat.
# The mark ends with a newline, and one follows each input, because an older dd of uutils holds back an unfinished line.
#
#   inward relay | serve | outward relay
#
# Only the relays touch the connection. So when it breaks, or the watchdog kills them, a script sees its input end
# and can still write. `serve` exits after that script, and its exit frees the lock.

# A hangup, or the end of the login session, must not stop a script half-way.
trap '' HUP TERM
exec 2>/dev/null
umask 022
cd / || exit
lock_file=/run/quorate.lock
# An older dd of uutils drops the end of a block if more than 1 KiB follows the block's last newline.
case $(dd --version) in
'dd 0.'[0-5].* | 'dd (uutils coreutils) 0.'[0-5].*) relay_block=1k ;;
*) relay_block=64k ;;
esac

# begin MARK
begin() {
    mark=$1
}

# reply STATUS STDERR
reply() {
    printf '%s%s %s%s' "$mark" "$1" "$2" "$mark"
}

# execute TEXT NAME ARGUMENT...
execute() {
    { errors=$(exec sh -euc "$@" 2>&1 >&3 3>&- 9>&-); } 3>&1
    reply "$?" "$errors"
}

# run TEXT INPUT_BYTES NAME ARGUMENT...
run() {
    text=$1 size=$2
    shift 2
    if [ "$size" = 0 ]; then
        execute "$text" "$@" </dev/null
    else
        dd bs=64k iflag=count_bytes,fullblock count="$size" | {
            execute "$text" "$@"
            # Input that the script has left must not be taken for requests.
            if read -r _; then exec cat >/dev/null; fi
        }
    fi
}

# lock SECONDS HOLDER
# Replies with status 75 if another process holds the lock. stdout then describes that process.
lock() {
    if [ -z "$held" ]; then
        if ! errors=$(umask 077 && exec 2>&1 && : >>"$lock_file"); then
            reply 1 "$errors"
            return
        fi
        exec 9>>"$lock_file"
        errors=$(flock -E 75 -w "$1" 9 2>&1) || {
            status=$?
            exec 9>&-
            head -c 1000 "$lock_file"
            reply "$status" "$errors"
            return
        }
    fi
    held=yes
    printf %s "$2" >"$lock_file"
    reply 0 ''
}

unlock() {
    [ -z "$held" ] || true >"$lock_file"
    held=
    exec 9>&-
    reply 0 ''
}

# Ends the shell without waiting for the end of the connection, which a gateway may not pass on.
leave() {
    unlock
    kill -KILL "$inward"
    exit
}

# `read` fails on a line that was cut short, and never reads past the line's end.
serve() {
    held=
    while IFS= read -r request; do
        eval "$request"
    done
}

# This is the watchdog. It kills both relays once the inward relay has received nothing for 30 s, unless that relay is
# only waiting for a busy script to read.
watch() {
    trap 'kill -KILL "$!"; exit' USR1
    quiet=0 before=
    while [ "$quiet" -lt 6 ]; do
        sleep 5 &
        wait "$!"
        while read -r key value; do
            [ "$key" != voluntary_ctxt_switches: ] || wakeups=$value
        done <"/proc/$inward/status" || exit
        read -r waiting_in <"/proc/$inward/wchan"
        if [ "$wakeups" = "$before" ] && [ "${waiting_in%pipe_write}" = "$waiting_in" ]; then
            quiet=$((quiet + 1))
        else
            quiet=0 before=$wakeups
        fi
    done
    kill -KILL "$inward" "$outward"
}

# The inward relay first sends its process id down the pipeline, because the watchdog needs that id.
{
    read -r inward _ </proc/self/stat
    echo "$inward"
    exec dd bs="$relay_block"
} | {
    read -r inward
    echo "$inward"
    serve
} | {
    read -r inward
    exec 4<&0
    dd bs="$relay_block" <&4 &
    outward=$!
    watch >/dev/null 4<&- &
    wait "$outward"
    kill -USR1 "$!"
    exec cat >/dev/null
}
