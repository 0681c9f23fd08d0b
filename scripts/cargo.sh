#!/bin/sh
# Runs cargo from a Rust that is new enough, which rustup installs where there is none. The user's default stays as it is.
# `cargo.sh --exec PROGRAM...` runs another program with that Rust.
set -eu

needed=$(sed -n 's/^rust-version = "\([0-9]*\.[0-9]*\).*"/\1.0/p' "$(dirname "$0")/../Cargo.toml")
rustup_bin=${CARGO_HOME:-$HOME/.cargo}/bin
PATH=$rustup_bin:$PATH

is_new_enough() {
    found=$(RUSTUP_AUTO_INSTALL=0 cargo --version 2>/dev/null | cut -d' ' -f2)
    [ -n "$found" ] && printf '%s\n' "$needed" "$found" | sort --version-sort --check=quiet
}

install_rust() {
    echo "Missing, and now being installed with rustup: Rust $needed" >&2
    if ! command -v rustup >/dev/null; then
        installer=$(curl --proto =https --tlsv1.2 --fail --silent --show-error https://sh.rustup.rs)
        echo "$installer" | RUSTUP_INIT_SKIP_PATH_CHECK=yes sh -s -- -y --quiet --no-modify-path --default-toolchain none
        echo "Rust is in $rustup_bin, which make finds by itself. Add it to PATH to run cargo by hand." >&2
    fi
    rustup toolchain install "$needed" --no-self-update --profile minimal --component clippy,rustfmt
}

if ! is_new_enough; then
    export RUSTUP_TOOLCHAIN="$needed"
    is_new_enough || install_rust >&2
    # A distribution's own cargo may come first on PATH, and knows nothing of rustup's toolchains.
    PATH=$(dirname "$(rustup which cargo)"):$PATH
fi

case ${1:-} in
--exec)
    shift
    exec "$@"
    ;;
clippy | fmt)
    if ! cargo "$1" --version >/dev/null 2>&1; then
        echo "Missing, and now being installed with rustup: clippy rustfmt" >&2
        rustup component add clippy rustfmt
    fi
    ;;
esac
exec cargo "$@"
