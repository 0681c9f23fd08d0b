#!/bin/sh
# Prints the processor, the time, the folder for programs, the addresses and default routes, and the route to each
# address given. It runs after bin_dir.sh.
echo "machine $(uname -m)"
echo "time $(date +%s)"
# shellcheck disable=SC2154 # bin_dir.sh sets the variables.
echo "bin-dir $bin $is_bin_in_use $(fault_of_bin_dir "$bin")"
if [ -d "$bin" ]; then echo has-bin-dir; fi
command -v ip >/dev/null || exit 0
ip -o address show | while read -r line; do printf 'address %s\n' "$line"; done
for family in -4 -6; do
    ip -o "$family" route show default 2>/dev/null | while read -r line; do printf 'default %s %s\n' "$family" "$line"; done
done
for peer; do
    case $peer in
    *:*) ip=$peer ;;
    *[!0-9.]*) ip=$(timeout 2 getent ahosts "$peer" | { read -r first _ && echo "$first"; }) || continue ;;
    *) ip=$peer ;;
    esac
    printf 'route %s %s\n' "$peer" "$(ip -o route get "$ip" 2>/dev/null)"
done
