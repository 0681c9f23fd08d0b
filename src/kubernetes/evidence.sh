#!/bin/sh
# Prints lines that may explain why this node does not work, each behind its source.
# Arguments: the endpoints, as HOST:PORT, through which the node must reach the API.
label() {
    while read -r line; do
        if [ -n "$line" ]; then echo "$1 $line"; fi
    done
}

for endpoint; do
    address=${endpoint%:*}
    address=${address#\[}
    if ! timeout 2 logger --tcp --server "${address%\]}" --port "${endpoint##*:}" </dev/null 2>/dev/null; then
        echo "network this host cannot connect to $endpoint"
    fi
done

# Until its kubelet has been started, the node has nothing more to tell.
if [ "$(systemctl show -p ActiveState --value kubelet.service)" = inactive ]; then exit 0; fi

for unit in containerd quorate-api-proxy; do
    if [ "$(systemctl show -p NRestarts --value "$unit.service")" != 0 ]; then
        journalctl --quiet --no-pager --output=cat --lines=3 --unit="$unit.service" | label "$unit"
    fi
done

# What an earlier kubelet has said may be mended by now, unless the kubelet keeps exiting.
set --
if [ "$(systemctl show -p NRestarts --value kubelet.service)" = 0 ]; then
    set -- "_SYSTEMD_INVOCATION_ID=$(systemctl show -p InvocationID --value kubelet.service)"
fi
journalctl --quiet --no-pager --output=cat --lines=300 --identifier=kubelet "$@" | while read -r line; do
    case $line in
    *'command failed'* | *'Failed to start'* | *ErrImage* | *'failed to pull'*) echo "$line" ;;
    *'MountVolume.SetUp failed'* | *'Failed to create sandbox'*) echo "$line" ;;
    esac
done | tail -n 2 | label kubelet

for folder in /var/log/pods/kube-system_kube-*/kube-*; do
    newest=
    for log in "$folder"/*.log; do
        # shellcheck disable=SC3013 # Every sh that Linux has knows -nt.
        if [ -s "$log" ] && { [ -z "$newest" ] || [ "$log" -nt "$newest" ]; }; then newest=$log; fi
    done
    case $newest in
    '' | */0.log) ;;
    *) tail -n 3 -- "$newest" | cut -d' ' -f4- | label "${folder##*/}" ;;
    esac
done
