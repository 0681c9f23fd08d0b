# Written by quorate. Copy this folder to your Prometheus, and merge this file into its config.
{%- if with_tls and not has_auth %}
# WARNING: etcd's auth is off, so prometheus.key may read and write every key. Set etcd.metrics_port to do without it.
{%- endif %}
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: {{ ("etcd-" ~ cluster) | yaml }}
    {%- if with_tls %}
    scheme: https
    tls_config: { ca_file: ca.crt, cert_file: prometheus.crt, key_file: prometheus.key }
    {%- endif %}
    static_configs:
      {%- for target in with_tls %}
      - targets: [{{ target.address | yaml }}]
        labels: { etcd_cluster: {{ cluster | yaml }}, host: {{ target.host | yaml }} }
      {%- endfor %}
      {%- for target in plain %}
      - targets: [{{ target.address | yaml }}]
        labels: { etcd_cluster: {{ cluster | yaml }}, host: {{ target.host | yaml }}, __scheme__: http }
      {%- endfor %}
