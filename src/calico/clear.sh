#!/bin/sh
# Removes what a stopped Felix leaves behind: its links, routes, firewall rules, IP sets and state.

ip -o link show type veth | while read -r _ link _; do
    case $link in cali*) ip link delete "${link%%[@:]*}" ;; esac
done
for link in vxlan.calico vxlan-v6.calico; do ip link delete $link 2>/dev/null || :; done
# Felix gives its routes this protocol number.
for family in -4 -6; do ip $family route flush proto 80 2>/dev/null || :; done

# Turns saved rules into the commands that take out Calico's, and no others. Naming a chain empties it.
undo() {
    while read -r line; do
        case $line in
        '*'*) table=$line chains='' rules='' ;;
        :cali-*) chains="$chains ${line%% *}" ;;
        '-A cali-'*) ;;
        '-A '*'--comment "cali:'*) rules="$rules-D${line#-A}
" ;;
        COMMIT)
            [ -n "$chains$rules" ] || continue
            printf '%s\n' "$table"
            for chain in $chains; do printf '%s - [0:0]\n' "$chain"; done
            printf %s "$rules"
            for chain in $chains; do printf '%s\n' "-X ${chain#:}"; done
            echo COMMIT
            ;;
        esac
    done
}

for tool in iptables-nft ip6tables-nft iptables-legacy ip6tables-legacy iptables ip6tables; do
    commands=$("$tool-save" 2>/dev/null | undo)
    if [ -n "$commands" ]; then printf '%s\n' "$commands" | "$tool-restore" --wait --noflush; fi
done

# Felix keeps some rules in tables of its own, even where it uses iptables for the rest.
nft list tables 2>/dev/null | while read -r _ family table; do
    case $table in calico | calico-*) nft delete table "$family" "$table" ;; esac
done

ipset list -n 2>/dev/null | while read -r set; do
    case $set in cali[46]*) ipset destroy "$set" ;; esac
done
rm -rf --one-file-system /var/lib/calico /var/log/calico /run/calico
