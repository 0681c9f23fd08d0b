#!/bin/sh
# checksum.sh FILE: writes FILE.sha256, which `sha256sum -c` and `shasum -c` read in the file's folder.
set -eu

cd "$(dirname "$1")"
name=$(basename "$1")
if command -v sha256sum >/dev/null; then sha256sum "$name"; else shasum -a 256 "$name"; fi >"$name.sha256"
