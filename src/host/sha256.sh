#!/bin/sh
# Prints the SHA-256 of its input. Where sha256sum is built without OpenSSL, as on Debian 12, it is ten times slower.
sha256() {
    if command -v openssl >/dev/null; then set -- openssl dgst -sha256 -r; else set -- sha256sum; fi
    digest=$("$@") && echo "${digest%% *}"
}
