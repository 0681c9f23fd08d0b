# The hosts and settings of a kubespray inventory, and on top of them what only quorate has.
hosts_from: kubespray/hosts.ini
etcd:
  backup: { every: 6h }
