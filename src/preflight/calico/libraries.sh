#!/bin/sh
# Prints the libraries that the host lacks, and where it has Debian's libpcap. Arguments: the names of libraries.
locate() {
    for path in /usr/lib/*-linux-gnu/"$1" /lib/*-linux-gnu/"$1" /usr/lib64/"$1" /lib64/"$1" /usr/lib/"$1" /lib/"$1"; do
        if [ -e "$path" ]; then echo "$path" && return; fi
    done
    ldconfig -p 2>/dev/null | while read -r name rest; do
        if [ "$name" = "$1" ]; then echo "${rest##* }"; fi
    done
}

printf '\n==> missing-libraries <==\n'
for library; do
    if [ -z "$(locate "$library")" ]; then echo "$library"; fi
done
printf '\n==> debian-libpcap <==\n'
locate libpcap.so.0.8
