#!/bin/sh
# Written by quorate. Passes this node's connections on to the first API server that answers, and exits when that server
# stops answering. systemd keeps the socket open and runs the script again, so every client reconnects to another server
# at once. Argument: a file with the address of one API server on each line.
PATH=$PATH:/usr/lib/systemd:/lib/systemd

answers() {
    timeout 2 logger --tcp --server "$1" --port 6443 </dev/null 2>/dev/null
}

first_that_answers() {
    while read -r address; do
        if answers "$address"; then echo "$address" && return; fi
    done <"$1"
    return 1
}

# While quorate moves this node off an API server that is to restart, this file names the server to go to.
answering=$(cat /run/quorate-api-target 2>/dev/null || first_that_answers "$1")
# Without any server, connections must fail rather than wait: a kubelet would wait with the start of its API server.
target=${answering:-$(head -n 1 "$1")}
echo "Using the API server at $target."

{
    while [ -z "$answering" ] && sleep 1; do answering=$(first_that_answers "$1"); done
    while [ "$answering" = "$target" ] && sleep 1; do
        answers "$target" || answers "$target" || break
    done
    echo "The API server at $target does not answer."
    kill $$
} 3>&- &

case $target in
*:*) target=[$target] ;;
esac
exec systemd-socket-proxyd --connections-max=4096 "$target:6443"
