#!/bin/sh
# native.sh TARGET: builds an archive for this machine in TARGET/dist, with its own C compiler. It runs on macOS too.
set -eu

mkdir -p "$1"
target=$(cd "$1" && pwd)
cd "$(dirname "$0")/../.."

scripts/cargo.sh build --locked --release --target-dir "$target"
quorate=$target/release/quorate
version=$("$quorate" --version)
scripts/dist/collect.sh "$quorate" "$target/release/files"
scripts/dist/archive.sh "$target/release/files" "$target/dist" \
    "quorate-${version#* }-$(uname -s | tr '[:upper:]' '[:lower:]')-$(uname -m)"
