#!/bin/sh
# Prints the digest with which each program of the control plane was started, once that program listens on its port.
ss -Hltnp | while read -r line; do
    case $line in
    *'(("kube-'*) process=${line#*pid=} ;;
    *) continue ;;
    esac
    tr '\0' '\n' 2>/dev/null <"/proc/${process%%,*}/environ" | while read -r variable; do
        case $variable in QUORATE_DIGEST=*) echo "${variable#*=}" ;; esac
    done
done
