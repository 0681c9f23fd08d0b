#!/bin/sh
# Prints the SHA-256 of its input. On Debian 12, sha256sum takes four times as long as openssl.
sha256() {
    if command -v openssl >/dev/null; then set -- openssl dgst -sha256 -r; else set -- sha256sum; fi
    digest=$("$@") && echo "${digest%% *}"
}
