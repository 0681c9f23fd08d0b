#!/bin/sh
# Fills the lab's cache with what is missing from it, and prints the layers of the hosts' disk, topmost first.
# With the argument `kubernetes`, and perhaps a version, it makes a source folder for Kubernetes instead, and prints its
# path. That takes micromamba, without which it prints nothing.
set -eu

here=$(dirname "$(readlink -f "$0")")
cache=$(readlink -m "${QUORATE_LAB_CACHE:-/var/cache/quorate-lab}")
kubernetes=${2:-1.34.3}
keyring=/usr/share/keyrings/debian-archive-keyring.gpg

digest() { cat "$@" | sha256sum | cut -c1-12; }
debian=$cache/debian-$(digest "$here/packages.txt")
settings=$cache/settings-$(digest "$here/packages.txt" "$here/settings.sh")

# ensure FOLDER BUILDER [ARG]: the folder gets its name only once it is complete, and one process builds at a time.
ensure() {
    [ ! -d "$1" ] || return 0
    # Closed to other users: the image holds set-uid programs that get no updates.
    [ -d "$cache" ] || install -d -m 700 "$cache"
    (
        flock 9
        [ ! -d "$1" ] || exit 0
        echo "lab: building $1 (once)" >&2
        rm -rf --one-file-system "$cache/partial"
        mkdir -p "$cache/partial/out"
        "$2" "$cache/partial" "${3:-}" >&2
        sync -f "$cache/partial"
        mv "$cache/partial/out" "$1"
        rm -rf --one-file-system "$cache/partial"
    ) 9>"$cache/lock"
}

# Builders mount things in a namespace of their own, so that a killed one leaves no mount behind.
build_debian() {
    unshare --mount mmdebstrap --quiet --mode=root --variant=minbase --keyring="$keyring" \
        --include="$(paste -sd, "$here/packages.txt")" \
        --dpkgopt=force-unsafe-io \
        --dpkgopt='path-exclude=/usr/share/doc/*' \
        --dpkgopt='path-exclude=/usr/share/man/*' \
        --dpkgopt='path-exclude=/usr/share/locale/*' \
        bookworm "$1/out" ${QUORATE_LAB_MIRROR:+"deb $QUORATE_LAB_MIRROR bookworm main"}
}

build_settings() {
    mkdir "$1/work" "$1/root"
    # shellcheck disable=SC2016 # The inner shell expands these.
    unshare --mount sh -ec '
        mount -t overlay overlay -o "lowerdir=$2,upperdir=$1/out,workdir=$1/work" "$1/root"
        env -i PATH=/usr/sbin:/usr/bin chroot "$1/root" sh -s' - "$1" "$debian" <"$here/settings.sh"
}

unpack_etcd() {
    "$here/debian-packages.sh" "$debian" "$2" "$1" etcd-server etcd-client
    mv "$1"/files/usr/bin/etcd* "$1/out/"
    "$1/out/etcd" --version | sed 1q
}

# Installing Debian's package would also start a Prometheus on this machine.
unpack_promtool() {
    "$here/debian-packages.sh" "$debian" bookworm "$1" prometheus
    mv "$1/files/usr/bin/promtool" "$1/out/"
}

build_kubernetes() { "$here/kubernetes-source.sh" "$1" "$debian" "$2"; }

umask 022
if [ "${1:-}" = kubernetes ]; then
    source=$cache/kubernetes-$kubernetes-$(digest "$here/kubernetes-source.sh")
    [ -d "$source" ] || command -v micromamba >/dev/null || exit 0
    ensure "$debian" build_debian
    ensure "$source" build_kubernetes "$kubernetes"
    echo "$source"
    exit
fi
ensure "$debian" build_debian
ensure "$settings" build_settings
for suite in bookworm trixie forky; do
    ensure "$cache/etcd-$suite" unpack_etcd "$suite"
done
ensure "$cache/promtool" unpack_promtool
echo "$settings:$debian"
