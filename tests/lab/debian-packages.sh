#!/bin/sh
# debian-packages.sh IMAGE SUITE FOLDER PACKAGE...: unpacks packages of a Debian suite into FOLDER/files.
# apt verifies them with the image's keyring: the machine's own may be too old for the newest suite.
# The packages are for the processor that ARCHITECTURE names, or else for that of this machine.
set -eu

image=$1 suite=$2 work=$3
shift 3

apt_get() {
    apt-get -qq -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts=- \
        -o Dir::State::Lists="$work/lists" -o Dir::State::Status=/dev/null -o Dir::Cache="$work" \
        -o Acquire::Languages=none -o Acquire::Retries=3 -o APT::Sandbox::User=root -o APT::Update::Error-Mode=any \
        ${ARCHITECTURE:+-o "APT::Architecture=$ARCHITECTURE" -o "APT::Architectures=$ARCHITECTURE"} "$@"
}

mkdir -p "$work/lists/partial" "$work/archives/partial"
cd "$work"
mirror=${QUORATE_LAB_MIRROR:-$(awk '{ print $(NF - 2); exit }' "$image/etc/apt/sources.list")}
echo "deb [signed-by=$image/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >sources.list
apt_get update
apt_get download "$@"
for package in ./*.deb; do dpkg-deb --extract "$package" files; done
