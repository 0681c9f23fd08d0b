#!/bin/sh
# Builds the guest of run.sh unless the lab's cache has it, and prints its folder: root/ is its files, disk its disk.
set -eu

cache=$(readlink -m "${QUORATE_LAB_CACHE:-/var/cache/quorate-lab}")
image=$cache/vm-$(sha256sum <"$0" | cut -c1-12)
packages=chrony,dbus,iproute2,kmod,linux-image-cloud-amd64,network-manager,openssh-server,systemd-sysv
packages=$packages,systemd-zram-generator,udev

build() {
    root=$1/root
    [ -d "$cache" ] || install -d -m 700 "$cache"
    rm -rf --one-file-system "$1"
    mkdir "$1"
    unshare --mount mmdebstrap --quiet --mode=root --variant=minbase --architectures=amd64 --include="$packages" \
        --keyring=/usr/share/keyrings/debian-archive-keyring.gpg --dpkgopt=force-unsafe-io \
        bookworm "$root" ${QUORATE_LAB_MIRROR:+"deb $QUORATE_LAB_MIRROR bookworm main"}

    ssh-keygen -q -t ed25519 -N '' -C '' -f "$1/key"
    install -D -m 600 "$1/key.pub" "$root/root/.ssh/authorized_keys"
    echo guest >"$root/etc/hostname"
    : >"$root/etc/resolv.conf"
    # Swap of two kinds: a file in fstab, and zram, which its generator turns on by default.
    install -m 600 /dev/null "$root/swapfile"
    printf '/dev/vda / ext4 rw 0 0\n/swapfile none swap sw 0 0\n' >"$root/etc/fstab"
    sed -i 's/^pool .*/server 192.0.2.2 iburst/' "$root/etc/chrony/chrony.conf"
    systemctl --quiet --root="$root" disable chrony

    mke2fs -q -t ext4 -d "$root" "$1/disk" 2G
}

if [ ! -d "$image" ]; then
    echo "vm: building $image (once)" >&2
    build "$image.partial" >&2
    mv "$image.partial" "$image"
fi
echo "$image"
