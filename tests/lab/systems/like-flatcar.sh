#!/bin/sh
# Runs once inside the image: makes /usr read-only from each boot on, with bash as sh and no /opt/bin, as on Flatcar.
set -eu

ln -sf bash /usr/bin/sh
cat >/etc/systemd/system/read-only-usr.service <<'UNIT'
[Unit]
Description=Make /usr read-only
DefaultDependencies=no
Before=sysinit.target

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/usr/bin/mount --bind --read-only /usr /usr

[Install]
RequiredBy=sysinit.target
UNIT
systemctl --quiet enable read-only-usr
