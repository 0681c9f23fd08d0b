#!/bin/sh
# Checks every shell file, known by its extension or its first line. Those in templates/ are tera, not shell.
set -eu

cd "$(dirname "$0")/.."
# shellcheck disable=SC2038 # xargs splits at newlines only.
find . \( -path ./.git -o -path ./target -o -path ./templates -o -name .quorate \) -prune -o -type f -exec awk '
    FILENAME ~ /\.(sh|bash)$/ || /^#!.*[\/ ](ba|da)?sh( |$)/ { print FILENAME }
    { nextfile }' {} + | xargs --delimiter='\n' shellcheck --external-sources
