#!/bin/sh
# Prints the mode and owner of each of the named paths that exists, then the content of each that is a file.
stat -L -c '%a %U %n' -- "$@" 2>/dev/null || :
for path; do
    shift
    if [ -f "$path" ]; then set -- "$@" "$path"; fi
done
if [ $# -gt 0 ]; then
    echo
    head -v -c 1048576 -- "$@"
fi
