#!/bin/sh
# Runs once inside the image: adds the users, and takes out of booting and logging in all that only costs CPU.
set -eu

for user in ops pw; do useradd --create-home --shell /bin/bash "$user"; done
echo 'pw:s3cret pw' | chpasswd
printf 'ops ALL=(ALL) NOPASSWD:ALL\npw ALL=(ALL) ALL\n' >/etc/sudoers.d/lab
chmod 440 /etc/sudoers.d/lab
for user in root ops pw; do
    home=$(getent passwd "$user" | cut -d: -f6)
    install -d -m 700 -o "$user" -g "$user" "$home/.ssh"
    install -m 600 -o "$user" -g "$user" /dev/null "$home/.ssh/authorized_keys"
done

# Each host gets one key of its own. OpenSSH 9.2's post-quantum exchange costs more CPU than the rest of a login.
rm /etc/ssh/ssh_host_*
echo 'KexAlgorithms -sntrup761x25519-sha512*' >/etc/ssh/sshd_config.d/90-lab.conf
# Without its re-execution, sshd spends a third less on a login. An OpenSSH that has sshd-session always executes that.
[ -e /usr/lib/openssh/sshd-session ] || echo SSHD_OPTS=-r >/etc/default/ssh
sed -i '/pam_systemd\|pam_motd\|pam_mail/d' /etc/pam.d/common-session /etc/pam.d/sshd
: >/etc/resolv.conf
echo LANG=C.UTF-8 >/etc/default/locale
rm -f /var/lib/dbus/machine-id

# These are only taken off the boot path: a test can still start or enable them.
for unit in chrony.service firewalld.service ufw.service e2scrub_reap.service remote-fs.target systemd-pstore.service; do
    [ ! -e "/lib/systemd/system/$unit" ] || systemctl --quiet disable "$unit"
done
systemctl --quiet disable getty@tty1
rm -r /etc/systemd/system/timers.target.wants
cd /lib/systemd/system
rm -r timers.target.wants
rm -f multi-user.target.wants/* sockets.target.wants/systemd-initctl.socket
find sysinit.target.wants -type l ! -name 'systemd-journal*' ! -name systemd-sysctl.service \
    ! -name systemd-tmpfiles-setup.service -delete
find ../system-generators -type f ! -name systemd-fstab-generator -delete
systemctl --quiet set-default multi-user.target
# Nothing on the boot path would remove this file's /run/nologin.
rm /usr/lib/tmpfiles.d/systemd-nologin.conf

# The clock belongs to the machine: chronyd may measure it, never set it.
if [ -e chrony.service ]; then
    echo 'DAEMON_OPTS="-F 1 -x"' >/etc/default/chrony
    sed -i '/^ConditionCapability=/d' chrony.service
    sed -i '/^pool /d' /etc/chrony/chrony.conf
fi

cat >lab-ready.service <<'UNIT'
[Unit]
Description=Hide the machine's swap, and tell the lab that this host is up
After=ssh.service

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/usr/lib/lab-ready
UNIT
ln -s ../lab-ready.service multi-user.target.wants/
cat >/usr/lib/lab-ready <<'SCRIPT'
#!/bin/sh -e
if grep -q '^/' /proc/swaps; then
    sed 1q /proc/swaps >/run/lab/swaps
    sed -E 's/^(Swap[A-Za-z]*:).*/\1 0 kB/' /proc/meminfo >/run/lab/meminfo
    mount --bind /run/lab/swaps /proc/swaps
    mount --bind /run/lab/meminfo /proc/meminfo
fi
echo up >/run/lab/booted
SCRIPT
chmod +x /usr/lib/lab-ready
