#!/bin/sh
# Sets quorate's sysctls and starts containerd. Argument: the file that holds those sysctls for the next boot.
case $(cat "$1") in
*net/ipv6/*)
    # With forwarding on, the kernel drops a default route from a router's advertisements, unless accept_ra is 2.
    ip -6 route show default proto ra | while read -r route; do
        link=${route#* dev }
        setting=net/ipv6/conf/${link%% *}/accept_ra
        if [ "$(cat "/proc/sys/$setting" 2>/dev/null || echo 0)" != 0 ]; then
            echo 2 >"/proc/sys/$setting"
            echo "$setting = 2" >>"$1"
        fi
    done
    ;;
esac
while read -r setting _ value; do
    case $setting in
    net/*) echo "$value" >"/proc/sys/$setting" ;;
    esac
done <"$1"
if ! timeout 50 systemctl start containerd.service 2>/dev/null; then
    journalctl --quiet --no-pager --output=cat --lines=20 --identifier=containerd | tail -n 3 >&2
    exit 1
fi
