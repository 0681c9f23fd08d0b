#!/bin/sh
# Builds an arm64 guest unless the lab's cache has it, and prints its folder. root/ is the guest's files, disk is its
# disk, key opens its root account, and etcd/ has Debian's etcd for arm64. The guest's address is 192.0.2.64.
set -eu

here=$(dirname "$(readlink -f "$0")")
cache=$(readlink -m "${QUORATE_LAB_CACHE:-/var/cache/quorate-lab}")
image=$cache/arm64-$(sha256sum <"$0" | cut -c1-12)
packages=dbus,iproute2,linux-image-cloud-arm64,openssh-server,systemd-sysv,udev

# with_emulator FOLDER COMMAND...: runs a command that may start arm64 programs. The emulator that is unpacked in FOLDER
# is registered in a user namespace, so the rest of the machine never sees it. That takes Linux 6.7 or later.
with_emulator() {
    # shellcheck disable=SC2016 # The inner shell expands these.
    unshare --user --mount --keep-caps sh -ec '
        until grep -q . /proc/self/uid_map; do sleep 0.1; done
        mount -t binfmt_misc binfmt_misc /proc/sys/fs/binfmt_misc
        sed "s|:/usr/|:$1/usr/|" "$1/usr/lib/binfmt.d/qemu-aarch64.conf" >/proc/sys/fs/binfmt_misc/register
        shift
        exec "$@"' - "$@" &
    while [ "$(readlink "/proc/$!/ns/user")" = "$(readlink /proc/self/ns/user)" ]; do sleep 0.1; done
    for map in gid_map uid_map; do echo '0 0 65536' >"/proc/$!/$map"; done
    wait "$!"
}

build() {
    root=$1/root
    layers=$("$here/../lab/prepare.sh")
    rm -rf --one-file-system "$1"
    mkdir "$1" "$1/etcd"
    # Installing this package would register its emulators for the whole machine.
    "$here/../lab/debian-packages.sh" "${layers##*:}" bookworm "$1/emulator" qemu-user-static
    ARCHITECTURE=arm64 "$here/../lab/debian-packages.sh" "${layers##*:}" forky "$1/packages" etcd-server etcd-client
    mv "$1"/packages/files/usr/bin/etcd* "$1/etcd/"

    # An initrd with all drivers would take minutes to pack under emulation.
    mkdir -p "$1/early/etc/initramfs-tools/conf.d" "$1/early/usr/share/initramfs-tools/modules.d"
    echo MODULES=list >"$1/early/etc/initramfs-tools/conf.d/guest"
    printf '%s\n' virtio_pci virtio_blk ext4 >"$1/early/usr/share/initramfs-tools/modules.d/guest"
    with_emulator "$1/emulator/files" mmdebstrap --quiet --mode=root --variant=minbase --architectures=arm64 \
        --skip=check/qemu --include="$packages" --setup-hook="sync-in '$1/early' /" \
        --keyring=/usr/share/keyrings/debian-archive-keyring.gpg --dpkgopt=force-unsafe-io \
        bookworm "$root" ${QUORATE_LAB_MIRROR:+"deb $QUORATE_LAB_MIRROR bookworm main"}
    rm -r "$1/emulator" "$1/packages" "$1/early"

    ssh-keygen -q -t ed25519 -N '' -C '' -f "$1/key"
    install -D -m 600 "$1/key.pub" "$root/root/.ssh/authorized_keys"
    echo guest >"$root/etc/hostname"
    : >"$root/etc/resolv.conf"
    echo '/dev/vda / ext4 rw 0 0' >"$root/etc/fstab"
    printf '[Match]\nType=ether\n[Network]\nAddress=192.0.2.64/24\nGateway=192.0.2.1\n' \
        >"$root/etc/systemd/network/lab.network"
    systemctl --quiet --root="$root" enable systemd-networkd

    mke2fs -q -t ext4 -d "$root" "$1/disk" 12G
}

if [ ! -d "$image" ]; then
    echo "vm: building $image (once)" >&2
    build "$image.partial" >&2
    mv "$image.partial" "$image"
fi
echo "$image"
