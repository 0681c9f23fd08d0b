#!/bin/sh
# dist.sh QUORATE FOLDER: packs that binary with its manual and shell completions, and writes the archive's checksum.
set -eu

quorate=$(readlink -f "$1")
name=quorate-$("$quorate" --version | cut -d' ' -f2)-$(uname -s | tr '[:upper:]' '[:lower:]')-$(uname -m)
top=$2/$name

rm -rf "$top"
mkdir -p "$top/bin" "$top/share/man/man1" "$top/share/doc/quorate" "$top/share/bash-completion/completions" \
    "$top/share/zsh/site-functions" "$top/share/fish/vendor_completions.d"
cp "$quorate" "$top/bin"
cp -R README.md LICENSE docs "$top/share/doc/quorate"
"$quorate" man "$top/share/man/man1"
"$quorate" completions bash >"$top/share/bash-completion/completions/quorate"
"$quorate" completions zsh >"$top/share/zsh/site-functions/_quorate"
"$quorate" completions fish >"$top/share/fish/vendor_completions.d/quorate.fish"

cd "$2"
tar --owner=0 --group=0 -czf "$name.tar.gz" "$name"
sha256sum "$name.tar.gz" >"$name.tar.gz.sha256"
rm -r "$name"
echo "$2/$name.tar.gz"
