#!/bin/sh
# Makes, in the current folder, keys and certificates in the form that the released quorate gave them.
set -eu

# certificate FILE COMMON_NAME OPTION...
certificate() {
    file=$1 name=$2
    shift 2
    openssl req -config /dev/null -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj "/CN=$name" \
        -keyout "$file.key" -out "$file.crt" -addext subjectKeyIdentifier=hash "$@"
}

# authority FILE COMMON_NAME
authority() {
    certificate "$1" "$2" -days 3653 -addext keyUsage=critical,digitalSignature,keyCertSign,cRLSign \
        -addext basicConstraints=critical,CA:TRUE,pathlen:0
}

# leaf FILE COMMON_NAME CA EXTENDED_KEY_USAGE [SUBJECT_ALT_NAMES]
leaf() {
    certificate "$1" "$2" -days 365 -CA "$3.crt" -CAkey "$3.key" -addext authorityKeyIdentifier=keyid \
        ${5:+-addext "subjectAltName=$5"} -addext keyUsage=critical,digitalSignature,keyEncipherment \
        -addext "extendedKeyUsage=$4" -addext basicConstraints=critical,CA:FALSE
}

authority ca 'lab etcd CA bf358ee6'
authority peer-ca 'lab etcd peer CA 5c53c981'
leaf admin root ca clientAuth
leaf calico calico ca clientAuth
leaf calico-secret calico ca clientAuth
leaf kube-apiserver kube-apiserver ca clientAuth
for n in 1 2 3; do
    leaf "node$n-server" "member:node$n" ca serverAuth,clientAuth "IP:127.0.0.1,IP:192.0.2.1$n,IP:::1,DNS:localhost,DNS:node$n"
    leaf "node$n-peer" "member:node$n" peer-ca serverAuth,clientAuth "IP:192.0.2.1$n"
done
