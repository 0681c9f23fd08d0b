#!/bin/sh
# prepare-patroni.sh FOLDER: installs PostgreSQL from conda-forge and Patroni from PyPI there, and prints the full path.
set -eu

folder=$(readlink -m "$1")
if [ ! -x "$folder/bin/patroni" ]; then
    if ! command -v micromamba >/dev/null; then
        echo "This needs micromamba, which installs PostgreSQL and Python." >&2
        exit 1
    fi
    micromamba create --quiet --yes --root-prefix "$folder.mamba" --prefix "$folder" \
        --override-channels --channel conda-forge postgresql=17 python=3.12 pip >&2
    "$folder/bin/pip" install --quiet 'patroni[etcd3,psycopg3]>=4,<5' >&2
fi
echo "$folder"
