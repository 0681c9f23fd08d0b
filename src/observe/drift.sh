#!/bin/sh
# Prints the drop-ins of etcd's unit that are not marked as intended, and the checksum of a program that was replaced.
# Arguments: the unit, the line that marks a drop-in, etcd's program, and the file with the checksum of that program.
for file in /etc/systemd/system/"$1".d/*.conf /etc/systemd/system.control/"$1".d/*.conf \
    /run/systemd/system/"$1".d/*.conf /usr/lib/systemd/system/"$1".d/*.conf; do
    if [ -s "$file" ] && ! grep -qF -- "$2" "$file"; then echo "drop-in $file"; fi
done

if [ -f "$3" ] && [ -f "$4" ]; then
    sum=$(sha256 <"$3")
    if [ "$sum  $3" != "$(cat -- "$4")" ]; then echo "replaced $sum"; fi
fi
