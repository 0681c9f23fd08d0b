#!/bin/sh
# Writes one part of an upload, which comes on stdin.
# Arguments: the file, the offsets at which the part starts and ends, and the command that decodes the part.
path=$1 start=$2 end=$3
shift 3
if [ "$start" = 0 ]; then : >"$path"; fi
"$@" >>"$path"
if [ "$(stat -c %s -- "$path")" != "$end" ]; then
    echo 'the file is incomplete' >&2
    exit 1
fi
