#!/bin/sh
# archive.sh FILES FOLDER NAME: packs what collect.sh put in FILES as FOLDER/NAME.tar.gz, with its checksum.
set -eu

archive=$2/$3.tar.gz
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

mkdir -p "$2"
cp -pR "$1" "$work/$3"
# Without COPYFILE_DISABLE, the tar of macOS adds a file for each file's extended attributes.
COPYFILE_DISABLE=1 tar --owner=0 --group=0 -czf "$archive" -C "$work" "$3"
"$(dirname "$0")/checksum.sh" "$archive"
echo "$archive"
