#!/bin/sh
# linux.sh TARGET: builds an archive and a .deb for each of amd64 and arm64 in TARGET/dist, on amd64 Debian or Ubuntu.
set -eu

# RHEL 8 has this glibc, which is the oldest that a release runs on.
glibc=2.28

here=$(dirname "$(readlink -f "$0")")
target=$(readlink -m "$1")
tools=$target/dist-tools
cd "$here/../.."

scripts/install-packages.sh binutils qemu-user
"$here/prepare-gcc.sh" "$tools/gcc" "$glibc"

for processor in x86_64 aarch64; do
    triple=$processor-unknown-linux-gnu
    prefix=$tools/gcc/bin/$processor-conda-linux-gnu
    rustc=$("$here/prepare-rust.sh" "$tools/rust" "$processor")
    env "RUSTC=$rustc" "CC_${processor}_unknown_linux_gnu=$prefix-gcc" "AR_${processor}_unknown_linux_gnu=$prefix-ar" \
        scripts/cargo.sh build --locked --release --target "$triple" --target-dir "$target/dist-build" \
        --config "target.$triple.linker='$prefix-gcc'"

    quorate=$target/dist-build/$triple/release/quorate
    files=$target/dist-build/$triple/files
    "$here/check-libraries.sh" "$quorate" "$glibc"
    version=$("$here/with-old-glibc.sh" "$tools/gcc" "$processor" "$quorate" --version)
    "$here/collect.sh" "$quorate" "$files" "$here/with-old-glibc.sh" "$tools/gcc" "$processor"
    "$here/archive.sh" "$files" "$target/dist" "quorate-${version#* }-linux-$processor"
    "$here/deb.sh" "$files" "$target/dist" "${version#* }" "$processor" "$glibc"
done
