#!/bin/sh
# deb.sh FILES FOLDER VERSION PROCESSOR GLIBC: packs what collect.sh put in FILES as a .deb in FOLDER, with its checksum.
set -eu

files=$1 version=$3 glibc=$5
here=$(dirname "$(readlink -f "$0")")
architecture=$(echo "$4" | sed 's/x86_64/amd64/; s/aarch64/arm64/')
package=$(readlink -m "$2")/quorate_${version}_$architecture.deb
maintainer=$(git -C "$here" log -1 --format='%an <%ae>' 2>/dev/null) || maintainer="quorate's maintainers"

umask 022
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
chmod 755 "$root"
mkdir -p "$2" "$root/DEBIAN"
cp -R "$files" "$root/usr"
cd "$root"

# Debian has its own places for these.
mv usr/share/zsh/site-functions usr/share/zsh/vendor-completions
mv usr/share/doc/quorate/LICENSE usr/share/doc/quorate/copyright
gzip -9 --no-name usr/share/man/man1/*

find usr -type f -exec md5sum {} + >DEBIAN/md5sums
# With a tilde, dpkg sorts 1.0.0-rc.1 before 1.0.0.
cat >DEBIAN/control <<CONTROL
Package: quorate
Version: $(echo "$version" | tr - '~')
Architecture: $architecture
Maintainer: $maintainer
Installed-Size: $(du -sk usr | cut -f1)
Depends: libc6 (>= $glibc), libgcc-s1 | libgcc1
Recommends: ca-certificates, openssh-client
Section: admin
Priority: optional
Description: bootstraps etcd and Kubernetes over SSH
 quorate takes Linux machines with SSH and systemd to a TLS etcd cluster, and
 on to Kubernetes with Calico. It also grows, repairs, backs up and upgrades
 that etcd. Install it on the machine that you work from, not on the hosts.
CONTROL

# Ubuntu's dpkg would choose zstd, which Debian before 12 cannot unpack.
dpkg-deb --root-owner-group -Zxz --build . "$package" >/dev/null
"$here/checksum.sh" "$package"
echo "$package"
