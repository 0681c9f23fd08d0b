#!/bin/sh
# Prints what a change of an etcd's unit, user and programs would touch.
# Arguments: the process, its unit, its data folder, its config file or nothing, its client port, quorate's folder of programs.
program=/proc/$1/exe unit=$2 data_dir=$3 config=$4 port=$5 bin=$6

label() { sed -n "s/^./$1 &/p"; }

if [ -e /etc/kubernetes/manifests/etcd.yaml ]; then echo static-pod; fi
systemctl show --value -p RequiredBy,BoundBy,ConsistsOf -- "$unit" | tr ' ' '\n' | label dependent
grep -lsE '^[[:space:]]*(User|Group|DynamicUser|ExecStart|Type|RootDirectory)[[:space:]]*=' \
    /etc/systemd/system/etcd.service.d/*.conf /run/systemd/system/etcd.service.d/*.conf \
    /usr/lib/systemd/system/etcd.service.d/*.conf | label drop-in

started=$(date +%s -d "$(systemctl show --value -p ExecMainStartTimestamp -- "$unit")" 2>/dev/null) || started=
if [ -f "$config" ] && [ -n "$started" ] && [ "$(stat -Lc %Y -- "$config")" -gt "$started" ]; then echo newer-config; fi

# quorate opens both folders to all users.
for folder in /etc/etcd /etc/etcd/pki; do
    case $(stat -Lc %a "$folder" 2>/dev/null) in
    *[0246]) find "$folder/" -type f -perm /044 -exec grep -l 'PRIVATE KEY' {} + | label unprotected-key ;;
    esac
done

echo "owner $(stat -Lc %u:%g -- "$data_dir/member")"
case $(stat -Lc '%a %U' -- "$data_dir") in
'700 root' | '700 etcd') ;;
*)
    for entry in "$data_dir"/*; do
        case ${entry##*/} in
        member | member.* | lost+found) ;;
        *) echo "stranger $entry" ;;
        esac
    done
    ;;
esac

# A link may lead into a package, whose upgrade or removal must not reach the member.
if [ -L "$bin/etcd" ] || [ "$(stat -Lc '%d %i' "$program")" != "$(stat -c '%d %i' -- "$bin/etcd" 2>/dev/null)" ]; then
    echo "copy $program"
fi
for tool in etcdctl etcdutl; do
    for found in "$bin/$tool" "$(dirname "$(readlink "$program")")/$tool" "/usr/bin/$tool"; do
        [ -x "$found" ] || continue
        echo "has $tool"
        if [ "$found" != "$bin/$tool" ]; then echo "copy $found"; fi
        break
    done
done

ss -Htn state established "sport = :$port" 2>/dev/null | while read -r _ _ _ client _; do echo "client $client"; done
