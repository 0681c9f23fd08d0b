# Five members that talk over IPv6, with certificates signed by your own CA. SSH goes to their DNS names.
hosts:
  etcd1.example.com: { ip: "2001:db8::11", roles: [etcd] }
  etcd2.example.com: { ip: "2001:db8::12", roles: [etcd] }
  etcd3.example.com: { ip: "2001:db8::13", roles: [etcd] }
  etcd4.example.com: { ip: "2001:db8::14", roles: [etcd] }
  etcd5.example.com: { ip: "2001:db8::15", roles: [etcd] }
pki:
  ca_cert: ca/intermediate.crt
  ca_key: ca/intermediate.key
  sans: [etcd.example.com]
