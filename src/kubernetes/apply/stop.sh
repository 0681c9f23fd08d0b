#!/bin/sh
# Removes the manifests in the arguments, and ends when the API server is gone. One that no kubelet stops is killed.
rm -f -- "$@"
sync -d /etc/kubernetes/manifests
servers() {
    for name in /proc/[0-9]*/comm; do
        if read -r program <"$name" && [ "$program" = kube-apiserver ]; then basename "${name%/comm}"; fi
    done 2>/dev/null
}
tries=0
while [ -n "$(servers)" ] && [ $((tries += 1)) -le 60 ]; do sleep 0.25; done
for process in $(servers); do kill -KILL "$process" || :; done
