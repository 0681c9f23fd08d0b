# Written by quorate. Change the inventory and run `quorate up`: edits here are undone.
name: {{ name | yaml }}
data-dir: {{ data_dir | yaml }}
listen-peer-urls: {{ listen_peer | yaml }}
listen-client-urls: {{ listen_client | yaml }}
{%- if listen_metrics %}
listen-metrics-urls: {{ listen_metrics | yaml }}
{%- endif %}
initial-advertise-peer-urls: {{ peer_url | yaml }}
advertise-client-urls: {{ client_url | yaml }}
logger: zap

# etcd reads these three only when it starts without data.
initial-cluster: {{ peers | yaml }}
initial-cluster-state: {% if sealed %}existing{% else %}new{% endif %}
initial-cluster-token: {{ token | yaml }}

client-transport-security:
  cert-file: /etc/etcd/pki/server.crt
  key-file: /etc/etcd/pki/server.key
{%- if serves_plain_http %}
  # etcd.service makes this file from /etc/etcd/pki/ca.crt at every start.
  trusted-ca-file: /run/quorate-etcd/ca.crt
{%- else %}
  trusted-ca-file: /etc/etcd/pki/ca.crt
{%- endif %}
  client-cert-auth: true
# The peer port has no access control, so it has a CA of its own.
peer-transport-security:
  cert-file: /etc/etcd/pki/peer.crt
  key-file: /etc/etcd/pki/peer.key
  trusted-ca-file: /etc/etcd/pki/peer-ca.crt
  client-cert-auth: true
{% for entry in tuning %}
{% if entry.plain %}{{ entry.key }}{% else %}{{ entry.key | yaml }}{% endif %}: {{ entry.value | yaml }}
{%- endfor %}
