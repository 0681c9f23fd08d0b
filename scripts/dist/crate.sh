#!/bin/sh
# crate.sh TARGET URL: packs the committed source as a crate in TARGET/dist, with its checksum.
# Unless Cargo.toml names a repository, the crate names URL, under which cargo-binstall looks for the archives.
set -eu

target=$(readlink -m "$1") url=$2
cd "$(dirname "$0")/../.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

git archive HEAD | tar -x -C "$work"
grep -q '^repository *=' "$work/Cargo.toml" || sed -i "/^\[package\]$/a repository = \"$url\"" "$work/Cargo.toml"
scripts/cargo.sh package --locked --no-verify --manifest-path "$work/Cargo.toml" --target-dir "$work/target"

crate=$(basename "$work"/target/package/quorate-*.crate)
install -D --mode=644 "$work/target/package/$crate" "$target/dist/$crate"
scripts/dist/checksum.sh "$target/dist/$crate"
echo "$target/dist/$crate"
