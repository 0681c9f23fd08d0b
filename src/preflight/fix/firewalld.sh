#!/bin/sh
# Adds rules to the zone of an interface, now and for good. A reload would drop other programs' rules, so there is none.
# Arguments: the interface, then options of firewall-cmd.
zone=$(firewall-cmd --get-zone-of-interface="$1" 2>/dev/null) || zone=$(firewall-cmd --get-default-zone)
shift
firewall-cmd --permanent --zone="$zone" "$@" >/dev/null
firewall-cmd --zone="$zone" "$@" >/dev/null
