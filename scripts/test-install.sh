#!/bin/sh
# test-install.sh TARGET [WAY...]: installs quorate outside the checkout in each way, and has each copy build a lab cluster.
# The ways are deb, x86_64, aarch64, crate and git. The first three take what `make dist` left in TARGET/dist.
set -eu

target=$(readlink -m "$1")
shift
[ $# -gt 0 ] || set -- deb x86_64 aarch64 crate git
cd "$(dirname "$0")/.."
version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM

# Sets $file to a file of the release, once it matches its checksum.
take() {
    file=$target/dist/$1
    if [ ! -e "$file" ]; then
        echo "error: there is no $file: run 'make dist' on amd64, with micromamba" >&2
        exit 1
    fi
    (cd "$target/dist" && sha256sum --check "$1.sha256")
}

# A debug build in the checkout's target folder reuses the dependencies that are built there.
cargo_install() {
    scripts/cargo.sh install --locked --debug --target-dir "$target" --root "$prefix" "$@"
}

bootstrap() {
    scripts/as-root.sh scripts/bootstrap-with.sh "$@"
}

for way; do
    printf '\nInstalling by way of %s.\n' "$way"
    prefix=$(mktemp -d "$work/$way.XXXXXX")
    case $way in
    deb)
        take "quorate_${version}_amd64.deb"
        bootstrap "$file"
        ;;
    x86_64 | aarch64)
        take "quorate-$version-linux-$way.tar.gz"
        tar -xzf "$file" -C "$prefix" --strip-components=1
        bootstrap "$PWD/scripts/dist/with-old-glibc.sh" "$target/dist-tools/gcc" "$way" "$prefix/bin/quorate"
        ;;
    crate)
        scripts/cargo.sh package --locked --no-verify --allow-dirty --target-dir "$target"
        # With the old dates that the crate gives its files, cargo would take the checkout's build for theirs.
        tar --touch -xzf "$target/package/quorate-$version.crate" -C "$prefix"
        cargo_install --path "$prefix/quorate-$version"
        bootstrap "$prefix/bin/quorate"
        ;;
    git)
        cargo_install --git "file://$(git rev-parse --path-format=absolute --git-common-dir)" --rev "$(git rev-parse HEAD)" quorate
        bootstrap "$prefix/bin/quorate"
        ;;
    *)
        echo "error: '$way' is no way to install: use deb, x86_64, aarch64, crate or git" >&2
        exit 2
        ;;
    esac
done
printf '\nEach of these built a working cluster: %s\n' "$*"
