kube_network_plugin: calico
kube_pods_subnet: 10.233.64.0/18
calico_datastore: kdd
