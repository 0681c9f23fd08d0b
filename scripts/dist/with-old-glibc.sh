#!/bin/sh
# with-old-glibc.sh GCC PROCESSOR PROGRAM...: runs a program for x86_64 or aarch64 on the glibc that prepare-gcc.sh put in GCC.
set -eu

libraries=$1/$2-conda-linux-gnu/sysroot/lib64
libgcc=$("$1/bin/$2-conda-linux-gnu-gcc" -print-file-name=libgcc_s.so.1)
processor=$2
shift 2

set -- "$libraries"/ld-linux-*.so.? --inhibit-cache --library-path "$libraries:${libgcc%/*}" "$@"
[ "$processor" = "$(uname -m)" ] || set -- "qemu-$processor" "$@"
exec "$@"
