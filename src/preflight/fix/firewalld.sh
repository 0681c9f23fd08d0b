#!/bin/sh
# Adds rules to the zone of an interface, both at run time and permanently. The script does not reload firewalld,
# because a reload would drop the rules of other programs.
# Arguments: the interface, then options of firewall-cmd.
zone=$(firewall-cmd --get-zone-of-interface="$1" 2>/dev/null) || zone=$(firewall-cmd --get-default-zone)
shift
firewall-cmd --permanent --zone="$zone" "$@" >/dev/null
firewall-cmd --zone="$zone" "$@" >/dev/null
