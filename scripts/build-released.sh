#!/bin/sh
# Usage: build-released.sh FOLDER
#
# Builds the released commit from the repository's history, as FOLDER/debug/quorate.
set -eu

commit=1224dbf25ca79b7c18fcb86baa80380213f2c34d
target=$(readlink -m "$1")
cd "$(dirname "$0")/.."

if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
    echo "error: this checkout lacks commit $commit: use a clone with the full history" >&2
    exit 1
fi
# git archive dates each file as the commit, so cargo builds nothing on a second run.
mkdir -p "$target/source"
git archive "$commit" | tar -x -C "$target/source"
scripts/cargo.sh build --locked --manifest-path "$target/source/Cargo.toml" --target-dir "$target"
