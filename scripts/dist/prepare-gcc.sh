#!/bin/sh
# prepare-gcc.sh FOLDER GLIBC: installs conda-forge's C compilers for amd64 and arm64 there, with that version of glibc.
set -eu

folder=$(readlink -m "$1") glibc=$2
[ ! -e "$folder/complete" ] || exit 0

if ! command -v micromamba >/dev/null; then
    echo "error: a release takes glibc $glibc from conda-forge: put micromamba in /usr/local/bin, and run it again" >&2
    exit 1
fi
echo "Missing, and now being installed in $folder with micromamba: gcc and glibc $glibc for amd64 and arm64" >&2
rm -rf "$folder"
micromamba create --quiet --yes --root-prefix "$folder.mamba" --prefix "$folder" --override-channels --channel conda-forge \
    gcc_impl_linux-64=14 gcc_impl_linux-aarch64=14 "sysroot_linux-64=$glibc" "sysroot_linux-aarch64=$glibc" >&2
# As installed, these compilers make each program look for its libraries in this folder.
sed -i 's/%{!static:-rpath [^}]*}//' "$folder"/lib/gcc/*/*/specs
touch "$folder/complete"
