#!/bin/sh
# check-libraries.sh PROGRAM GLIBC: fails unless that version of glibc and libgcc are all that the program needs.
set -eu

program=$1 glibc=$2

fail() {
    echo "error: $program $*" >&2
    exit 1
}

needs=$(LC_ALL=C readelf --wide --dynamic --version-info "$program")

# A version without a number, such as GLIBC_ABI_DT_RELR, sorts last and so fails too.
highest=$(echo "$needs" | sed -n 's/.*Name: GLIBC_\([^ ]*\).*/\1/p' | sort --version-sort | tail -n 1)
[ -n "$highest" ] || fail "names no version of glibc"
printf '%s\n' "$highest" "$glibc" | sort --version-sort --check=quiet ||
    fail "needs glibc $highest, and a release must run on $glibc"

others=$(echo "$needs" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p' |
    grep -Ev '^(ld-linux-.*|lib(c|dl|gcc_s|m|pthread|rt|util))\.so\.' | paste -sd' ' -)
[ -z "$others" ] || fail "needs libraries that a controller may lack: $others"

folders=$(echo "$needs" | sed -n 's/.*(R\(UN\)\{0,1\}PATH).*\[\(.*\)\]/\2/p')
[ -z "$folders" ] || fail "looks for libraries in $folders, which only this machine has"
