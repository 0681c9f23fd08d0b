#!/bin/sh
# Downloads a file, and goes on where a transfer has broken. Prints nothing on success, the HTTP status if the server
# has no such file, and otherwise why it has failed.
# Argument: the path to write, or nothing to ask only for the first byte. curl's config with the URL comes on stdin.
path=$1 config=$(cat)
if ! command -v curl >/dev/null; then
    echo 'the host has no curl'
    exit 0
fi
if [ -n "$path" ]; then
    set -- --output "$path" --continue-at - --retry 3
else
    set -- --output /dev/null --range 0-0 --max-time 20 --max-filesize 1
fi

for _ in 1 2 3 4; do
    status=0
    said=$(printf '%s\n' "$config" | curl --config - --globoff --fail --silent --show-error --location --connect-timeout 15 \
        --speed-limit 1 --speed-time 30 --write-out '\n%{http_code}' "$@" 2>&1) || status=$?
    case $status in
    # A server that ignores the range makes the probe end with 63.
    0 | 63) exit 0 ;;
    # The server cannot resume.
    33) rm -f -- "$path" ;;
    # The transfer has broken.
    18 | 52 | 56 | 92) sleep 1 ;;
    *) break ;;
    esac
done
case ${said##*[!0-9]} in
404 | 410) echo "${said##*[!0-9]}" ;;
*) echo "curl has ended with status $status:" "$(printf '%s\n' "$said" | head -n 1)" ;;
esac
