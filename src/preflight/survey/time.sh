#!/bin/sh
# Prints whether a running time service has synchronised the clock. timesyncd shows this with a file, which host.sh
# reads.
running() {
    for unit; do
        if [ -L "/run/systemd/units/invocation:$unit.service" ]; then return 0; fi
    done
    return 1
}

if running chrony chronyd; then
    printf '\n==> chrony <==\n'
    timeout 2 chronyc -nc -m tracking sources 2>&1 || :
fi
set -- /run/systemd/units/invocation:phc2sys*
if [ -L "$1" ] || running ntp ntpd ntpsec openntpd ntpd-rs ptp4l timemaster; then
    printf '\n==> kernel-synchronised <==\n'
    timeout 3 timedatectl show --property=NTPSynchronized --value 2>&1 || :
fi
