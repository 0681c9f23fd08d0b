#!/bin/sh
# Runs once inside the image: gives it the habits of a hardened RHEL that matter to quorate.
set -eu

# Three failed logins lock an account.
cat >/etc/pam.d/common-auth <<'PAM'
auth required pam_faillock.so preauth silent deny=3
auth sufficient pam_unix.so
auth required pam_faillock.so authfail deny=3
auth required pam_deny.so
PAM
echo 'account required pam_faillock.so' >>/etc/pam.d/common-account
echo 'd /run/faillock 0755 root root' >/etc/tmpfiles.d/faillock.conf

# firewalld's default zone lets only SSH in. The host counts as booted once the rules are in place.
systemctl --quiet enable firewalld
mkdir /etc/systemd/system/lab-ready.service.d
printf '[Unit]\nAfter=firewalld.service\n' >/etc/systemd/system/lab-ready.service.d/firewalld.conf

ln -sf bash /usr/bin/sh
echo 'Defaults secure_path=/sbin:/bin:/usr/sbin:/usr/bin' >/etc/sudoers.d/path
chmod 440 /etc/sudoers.d/path
