#!/bin/sh
# kubernetes-source.sh FOLDER IMAGE VERSION: fills FOLDER/out with the programs and container images of a Kubernetes
# cluster. They come from conda-forge, from Debian, and from IMAGE, which is the hosts' disk.
set -eu

here=$(dirname "$(readlink -f "$0")")
work=$1 debian=$2 version=$3
cd "$work"

fetch() {
    micromamba create --quiet --yes --root-prefix "$work/mamba" --prefix "$work/conda" \
        --override-channels --channel conda-forge \
        "kubernetes-server=$version" "kubernetes-node=$version" "kubernetes-client=$version" coredns=1.8.4 cni-plugins
    # Only forky has containerd 2, but its runc does not run on the hosts' libc.
    "$here/debian-packages.sh" "$debian" forky "$work/forky" containerd
    "$here/debian-packages.sh" "$debian" bookworm "$work/bookworm" runc catatonit busybox-static
}

collect_programs() {
    mkdir out/cni
    for program in kubeadm kubelet kubectl kube-apiserver; do cp "conda/bin/$program" out/; done
    for program in containerd containerd-shim-runc-v2 ctr; do cp "forky/files/usr/bin/$program" out/; done
    for plugin in bridge host-local loopback portmap; do cp "conda/lib/cni/$plugin" out/cni/; done
    # Lowering a pod's OOM score takes CAP_SYS_RESOURCE, which some machines withhold, and runc treats the refusal as
    # fatal. With the key's name changed to another of the same length, this runc leaves every score as it is.
    LC_ALL=C sed 's/json:"oomScoreAdj/json:"oomScoreOff/g' bookworm/files/usr/sbin/runc >out/runc
    grep -q oomScoreOff out/runc
    chmod +x out/runc
}

# The functions named add_* put files into `layer`, and `pack` turns that folder into an image.
add_file() { install -D "$1" "layer$2"; }

add_from_debian() {
    mkdir -p layer
    printf '.%s\n' "$@" | chroot "$debian" tar --create --dereference --files-from=- >files.tar
    tar --extract --file=files.tar --directory=layer
}

add_libraries_of() {
    # shellcheck disable=SC2046 # One word a library.
    add_from_debian $(chroot "$debian" ldd "$@" | awk '/\(0x/ && $(NF - 1) ~ /^\// { print $(NF - 1) }' | sort -u)
}

# conda-forge's builds of Kubernetes ask for the dynamic loader.
add_component() {
    add_file "conda/bin/$1" "/usr/local/bin/$1"
    add_libraries_of /bin/true
}

add_firewall_tools() {
    # shellcheck disable=SC2046 # One word an extension.
    set -- /usr/sbin/nft /usr/sbin/xtables-nft-multi $(chroot "$debian" find /usr/lib -path '*/xtables/*.so')
    add_from_debian /etc/protocols "$@"
    add_libraries_of "$@"
    for tool in iptables iptables-save iptables-restore ip6tables ip6tables-save ip6tables-restore; do
        ln -s xtables-nft-multi "layer/usr/sbin/$tool"
    done
}

# Makes /lab/start of the script on standard input. Its shell stays off the PATH, since the official image has none.
add_start_script() {
    add_file bookworm/files/bin/busybox /lab/busybox
    { echo '#!/lab/busybox sh' && cat; } >layer/lab/start
    chmod +x layer/lab/start
}

# store MEDIA_TYPE: makes a blob of the file `blob`, and sets $digest and the fields of its $descriptor.
store() {
    digest=$(sha256sum blob | cut -d' ' -f1)
    descriptor=$(printf '"mediaType":"%s.%s","digest":"sha256:%s","size":%s' "$oci" "$1" "$digest" "$(stat -c %s blob)")
    mv blob "archive/blobs/sha256/$digest"
}

# pack NAME ENTRYPOINT [REFERENCE]: writes out/images/NAME.tar in the OCI layout. The default reference is kubeadm's.
pack() {
    reference=${3:-$(grep "/$1:" references)}
    mkdir -p archive/blobs/sha256 out/images
    tar --create --file=blob --directory=layer .
    store layer.v1.tar
    layer=$descriptor
    cat >blob <<JSON
{"os":"linux","architecture":"$architecture","rootfs":{"type":"layers","diff_ids":["sha256:$digest"]},
"config":{"Env":["PATH=/usr/local/bin:/usr/sbin:/bin"],"Entrypoint":["$2"]}}
JSON
    store config.v1+json
    cat >blob <<JSON
{"schemaVersion":2,"mediaType":"$oci.manifest.v1+json","config":{$descriptor},"layers":[{$layer}]}
JSON
    store manifest.v1+json
    cat >archive/index.json <<JSON
{"schemaVersion":2,"manifests":[{$descriptor,"annotations":{"io.containerd.image.name":"$reference"}}]}
JSON
    echo '{"imageLayoutVersion":"1.0.0"}' >archive/oci-layout
    tar --create --file="out/images/$1.tar" --directory=archive oci-layout index.json blobs
    rm -r layer archive
}

make_images() {
    oci=application/vnd.oci.image
    architecture=$(chroot "$debian" dpkg --print-architecture)
    out/kubeadm config images list --kubernetes-version "$version" >references

    for component in kube-apiserver kube-controller-manager kube-scheduler kube-proxy; do
        add_component "$component"
        [ "$component" != kube-proxy ] || add_firewall_tools
        pack "$component" "$component"
    done

    add_file bookworm/files/usr/bin/catatonit /pause
    add_start_script <<'SCRIPT'
# The health check of `kubeadm upgrade` passes -v, and expects the container to succeed.
if [ "$1" != -v ]; then exec /pause -P; fi
SCRIPT
    pack pause /lab/start

    add_file conda/bin/coredns /coredns
    add_start_script <<'SCRIPT'
# The arguments are -conf and a Corefile. kubeadm's has the cache option `disable`, which is newer than this CoreDNS.
/lab/busybox sed '/^[[:space:]]*disable /d' "$2" >/dev/shm/Corefile
exec /coredns -conf /dev/shm/Corefile
SCRIPT
    pack coredns /lab/start

    add_file bookworm/files/bin/busybox /bin/busybox
    chroot layer /bin/busybox --install -s /bin
    pack lab-probe busybox localhost/lab-probe:1
}

fetch
collect_programs
make_images
