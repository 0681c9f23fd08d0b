#!/bin/sh
# collect.sh QUORATE FOLDER [RUNNER...]: fills FOLDER with that binary, its manual and its completions, laid out as under /usr.
# The binary writes its own man pages and completions, through RUNNER if one is given.
set -eu

quorate=$1 top=$2
shift 2
source=$(dirname "$0")/../..

umask 022
rm -rf "$top"
mkdir -p "$top/bin" "$top/share/man/man1" "$top/share/doc/quorate" "$top/share/bash-completion/completions" \
    "$top/share/zsh/site-functions" "$top/share/fish/vendor_completions.d"
cp "$quorate" "$top/bin"
cp -R "$source/README.md" "$source/LICENSE" "$source/docs" "$top/share/doc/quorate"
"$@" "$quorate" man "$top/share/man/man1"
"$@" "$quorate" completions bash >"$top/share/bash-completion/completions/quorate"
"$@" "$quorate" completions zsh >"$top/share/zsh/site-functions/_quorate"
"$@" "$quorate" completions fish >"$top/share/fish/vendor_completions.d/quorate.fish"
chmod -R u=rwX,go=rX "$top"
