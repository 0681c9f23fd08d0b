#!/bin/sh
# prepare-rust.sh FOLDER PROCESSOR: prints the path of a rustc that has the standard library for x86_64 or aarch64.
#
# That is the usual rustc where it has the library. Otherwise Debian 12's rustc-web is unpacked into FOLDER, and on other
# systems rustup adds the library. The machine's default Rust stays the same.
set -eu

folder=$(readlink -m "$1") target=$2-unknown-linux-gnu
scripts=$(dirname "$(readlink -f "$0")")/..
architecture=$(echo "$2" | sed 's/x86_64/amd64/; s/aarch64/arm64/')

has_library() {
    [ -d "$("$1" --print target-libdir --target "$target" 2>/dev/null)" ]
}

dependency() {
    apt-cache depends "$1" | awk -v prefix="$2" '$1 == "Depends:" && index($2, prefix) == 1 { print $2; exit }'
}

# Lists of its own let apt fetch a package for another processor without `dpkg --add-architecture`.
apt_get() {
    apt-get -qq -o Dir::State::Lists="$folder/apt/lists" -o Dir::Cache="$folder/apt" -o Acquire::Languages=none \
        -o APT::Architectures::="$(dpkg --print-architecture)" -o APT::Architectures::="$architecture" \
        -o Acquire::Retries=3 -o APT::Sandbox::User=root "$@"
}

unpack_debians_rust() (
    echo "Missing, and now being unpacked into $folder: Debian's Rust with the standard library for $architecture"
    runtime=$(dependency libstd-rust-web-dev libstd-rust-web-)
    "$scripts/install-packages.sh" "$(dependency "$runtime" libllvm)"
    rm -rf "$folder"
    mkdir -p "$folder/apt/lists/partial"
    cd "$folder/apt"
    apt_get update
    apt_get download rustc-web "$runtime" libstd-rust-web-dev "libstd-rust-web-dev:$architecture"
    for package in ./*.deb; do dpkg-deb --extract "$package" "$folder"; done
    cd "$folder"
    rm -r apt
    cat >rustc <<'WRAPPER'
#!/bin/sh
usr=$(dirname "$0")/usr
LD_LIBRARY_PATH=$usr/lib:$usr/lib/$(uname -m)-linux-gnu${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} exec "$usr/bin/rustc" --sysroot "$usr" "$@"
WRAPPER
    chmod +x rustc
)

rustc=$("$scripts/cargo.sh" --exec rustc --print sysroot)/bin/rustc
if has_library "$rustc"; then
    echo "$rustc"
elif has_library "$folder/rustc"; then
    echo "$folder/rustc"
elif apt-cache show rustc-web >/dev/null 2>&1; then
    unpack_debians_rust >&2
    echo "$folder/rustc"
else
    echo "Missing, and now being installed with rustup: the standard library for $target" >&2
    "$scripts/cargo.sh" --exec rustup target add "$target" >&2
    echo "$rustc"
fi
