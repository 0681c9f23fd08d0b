#!/bin/sh
# Prints how the API server in the manifest $1 reaches etcd, and when its process started, in Unix seconds.
if [ ! -f "$1" ]; then exit 0; fi
root=
for name in /proc/[0-9]*/comm; do
    if ! read -r program <"$name" || [ "$program" != kube-apiserver ]; then continue; fi
    root=${name%/comm}/root
    ticks=$(cut -d' ' -f22 "${name%/comm}/stat") || continue
    while read -r key boot _; do
        if [ "$key" = btime ]; then echo "started $((boot + ticks / 100))"; fi
    done </proc/stat
done 2>/dev/null

while read -r line; do
    value=${line#*=}
    value=${value%[\"\']}
    case $line in
    '#'*) ;;
    *--etcd-servers=*) echo "servers $value" ;;
    *--etcd-cafile=* | *--etcd-certfile=* | *--etcd-keyfile=*)
        # A volume may give the file another path in the pod than on the host.
        if [ -e "$value" ]; then file=$value; else file=$root$value; fi
        if [ ! -s "$file" ]; then
            echo "missing $value"
        elif [ "${line#*--etcd-cafile=}" != "$line" ]; then
            echo "ca-written $(stat -Lc %Y -- "$file")"
            echo "ca $(base64 -w 0 -- "$file")"
        fi
        ;;
    esac
done <"$1"
