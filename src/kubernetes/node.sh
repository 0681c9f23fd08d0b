#!/bin/sh
# Prints the state of some units, the programs that are missing, the runtime's versions, the CNI's configs and plugins,
# and the node's certificates without their keys. Arguments: the units, joined by spaces, the folder of the programs,
# and their names.
# shellcheck disable=SC2086 # The units are separate words.
if [ -d /run/systemd/system ]; then systemctl show -p Id,LoadState,ActiveState,UnitFileState -- $1; fi
bin=$2
shift 2
echo
for program; do
    if [ ! -x "$bin/$program" ]; then echo "missing $program"; fi
done
for config in /etc/cni/net.d/*.conf /etc/cni/net.d/*.conflist /etc/cni/net.d/*.json; do
    if [ -e "$config" ]; then echo "cni-config $config"; fi
done
for plugin in /opt/cni/bin/*; do
    if [ -e "$plugin" ]; then echo "cni-plugin ${plugin##*/}"; fi
done
if [ ! -e /etc/kubernetes/quorate/joined ]; then exit 0; fi

for program in containerd runc; do
    echo "$program-version $("$bin/$program" --version 2>/dev/null | head -n 1)"
done

# Each line has a name, and the PEM text in base64. A certificate that is missing has no text.
from_pem() {
    echo "certificate $1 $(while read -r line; do
        echo "$line"
        case $line in *'END CERTIFICATE'*) break ;; esac
    done <"$2" | base64 -w 0)"
}
from_kubeconfig() {
    echo "certificate $1 $(while read -r key value; do
        if [ "$key" = client-certificate-data: ]; then echo "$value"; fi
    done <"/etc/kubernetes/$1" | head -n 1)"
}
{
    from_pem kubelet /var/lib/kubelet/pki/kubelet-client-current.pem
    if [ ! -e /etc/kubernetes/pki/sa.pub ]; then exit 0; fi
    for name in apiserver apiserver-kubelet-client front-proxy-client; do
        from_pem "$name" "/etc/kubernetes/pki/$name.crt"
    done
    for name in admin controller-manager scheduler; do from_kubeconfig "$name.conf"; done
    # kubeadm's manual advises to take this kubeconfig off the host.
    if [ -e /etc/kubernetes/super-admin.conf ]; then from_kubeconfig super-admin.conf; fi
} 2>/dev/null
