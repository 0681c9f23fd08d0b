#!/bin/sh
# Removes the node's pods, kubeadm's files, and kube-proxy's firewall rules. Arguments: the socket of the container
# runtime, and `true` if that runtime is quorate's, so that the pods' images go too.
systemctl stop quorate-kubeadm.service 2>/dev/null || :
rm -f /etc/kubernetes/quorate/joined
# kubeadm only warns if the runtime is not there to stop the pods.
timeout 30 systemctl start containerd.service 2>/dev/null || :
if command -v kubeadm >/dev/null; then
    # The skipped phase would empty /var/lib/etcd, even under an etcd that kubeadm does not run.
    kubeadm reset --force --skip-phases=remove-etcd-member --cri-socket="$1" >/dev/null
fi
if systemctl --quiet is-active kubepods.slice; then
    systemctl kill --signal=KILL kubepods.slice 2>/dev/null || :
    systemctl stop kubepods.slice
fi

# What is left of the rules or the images harms nothing, so a failure here does not keep the node installed.
images=$(timeout 30 ctr --namespace k8s.io images list --quiet 2>/dev/null) || exit 0
for image in $images; do
    case $image in
    */kube-proxy:*)
        timeout -s KILL 30 ctr --namespace k8s.io run --rm --privileged --net-host "$image" "quorate-cleanup-$$" \
            kube-proxy --cleanup </dev/null >/dev/null 2>&1 || :
        break
        ;;
    esac
done
if [ "$2" = true ] && [ -n "$images" ]; then
    # shellcheck disable=SC2086 # Each image is one word.
    ctr --namespace k8s.io images remove --sync $images >/dev/null 2>&1 || :
fi
