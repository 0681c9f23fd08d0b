#!/bin/sh
# Fills the lab's cache with what is missing from it, and prints the layers of the hosts' disk, topmost first.
# With the argument `kubernetes`, and perhaps a version, it makes a source folder for Kubernetes instead, and prints its
# path. That takes micromamba, without which it prints nothing.
# With the arguments `system NAME`, it builds and prints the layers of that system. docs/systems.md lists the names.
# With the argument `registry`, it prints a folder with docker-registry.
set -eu

here=$(dirname "$(readlink -f "$0")")
cache=$(readlink -m "${QUORATE_LAB_CACHE:-/var/cache/quorate-lab}")
kubernetes=${2:-1.34.3}
keyring=/usr/share/keyrings/debian-archive-keyring.gpg

digest() { cat "$@" | sha256sum | cut -c1-12; }
debian=$cache/debian-$(digest "$here/packages.txt")
settings=$cache/settings-$(digest "$here/packages.txt" "$here/settings.sh")

# ensure FOLDER BUILDER [ARG...]: the folder gets its name only once it is complete, and one process builds at a time.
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
        folder=$1 builder=$2
        shift 2
        "$builder" "$cache/partial" "$@" >&2
        sync -f "$cache/partial"
        mv "$cache/partial/out" "$folder"
        rm -rf --one-file-system "$cache/partial"
    ) 9>"$cache/lock"
}

# Builders mount things in a namespace of their own, so that a killed one leaves no mount behind.
# build_debian WORK [SUITE PACKAGES]
build_debian() {
    suite=${2:-bookworm} packages=${3:-$(paste -sd, "$here/packages.txt")}
    mirror=${QUORATE_LAB_MIRROR:-}
    if [ "$suite" != bookworm ]; then
        # The machine's own keyring may be too old for a newer suite, and that suite may have no security archive yet.
        keyring=$debian$keyring
        mirror=${mirror:-$(awk '{ print $(NF - 2); exit }' "$debian/etc/apt/sources.list")}
    fi
    # mmdebstrap does not read the machine's apt settings, which say whether its mirror may be a dated copy.
    check_date=true
    eval "$(apt-config shell check_date Acquire::Check-Valid-Until/b)"
    unshare --mount mmdebstrap --quiet --mode=root --variant=minbase --keyring="$keyring" --include="$packages" \
        --aptopt="Acquire::Check-Valid-Until $check_date" \
        --dpkgopt=force-unsafe-io \
        --dpkgopt='path-exclude=/usr/share/doc/*' \
        --dpkgopt='path-exclude=/usr/share/man/*' \
        --dpkgopt='path-exclude=/usr/share/locale/*' \
        "$suite" "$1/out" ${mirror:+"deb $mirror $suite main"}
}

# build_layer WORK LOWER_LAYERS SCRIPT
build_layer() {
    mkdir "$1/work" "$1/root"
    # shellcheck disable=SC2016 # The inner shell expands these.
    unshare --mount sh -ec '
        mount -t overlay overlay -o "lowerdir=$2,upperdir=$1/out,workdir=$1/work" "$1/root"
        env -i PATH=/usr/sbin:/usr/bin chroot "$1/root" sh -s' - "$1" "$2" <"$3"
}

# Sets $layers to a newer Debian, with the lab's settings. It has only what an etcd member needs, and both of the Rust
# rewrites, which stay unused until a further layer puts them in place.
use_suite() {
    packages=dbus,iproute2,login,openssh-server,procps,rust-coreutils,sudo,sudo-rs,systemd,systemd-sysv
    layers=$cache/debian-$1-$(echo "$packages" | digest)
    ensure "$layers" build_debian "$1" "$packages"
    add_layer "$here/settings.sh"
}

# add_layer SCRIPT: puts on top of $layers what the script changes in them.
add_layer() {
    layer=$cache/$(basename "$1" .sh)-$(echo "$layers" | digest - "$1")
    ensure "$layer" build_layer "$layers" "$1"
    layers=$layer:$layers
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

# Installing Debian's package would also start a registry on this machine.
unpack_registry() {
    "$here/debian-packages.sh" "$debian" bookworm "$1" docker-registry
    mv "$1/files/usr/bin/docker-registry" "$1/out/"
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
if [ "${1:-}" = registry ]; then
    ensure "$cache/registry" unpack_registry
    echo "$cache/registry"
    exit
fi
ensure "$settings" build_layer "$debian" "$here/settings.sh"
if [ "${1:-}" = system ]; then
    layers=$settings:$debian
    case ${2:-} in
    debian-12) ;;
    debian-13) use_suite trixie ;;
    like-flatcar | like-rhel) add_layer "$here/systems/$2.sh" ;;
    like-ubuntu)
        use_suite forky
        add_layer "$here/systems/like-ubuntu.sh"
        ;;
    like-older-ubuntu)
        use_suite trixie
        add_layer "$here/systems/like-ubuntu.sh"
        ;;
    *)
        echo "lab: there is no system '${2:-}': docs/systems.md lists the names" >&2
        exit 1
        ;;
    esac
    echo "$layers"
    exit
fi
for suite in bookworm trixie forky; do
    ensure "$cache/etcd-$suite" unpack_etcd "$suite"
done
ensure "$cache/promtool" unpack_promtool
echo "$settings:$debian"
