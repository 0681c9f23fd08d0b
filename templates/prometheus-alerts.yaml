# Written by quorate. The first group needs scrape.yaml, and the second needs `quorate status --format prometheus`.
groups:
  - name: etcd
    rules:
      - alert: EtcdMemberDown
        expr: up{etcd_cluster!=""} == 0
        for: 3m
        labels: { severity: warning }
        annotations:
          summary: "etcd on {{ $labels.host }} does not answer. Run `quorate status`."
      - alert: EtcdNoQuorum
        expr: sum by (etcd_cluster) (up{etcd_cluster!=""}) <= count by (etcd_cluster) (up{etcd_cluster!=""}) / 2
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "No majority of {{ $labels.etcd_cluster }} answers. Run `quorate status`."
      - alert: EtcdNoLeader
        expr: etcd_server_has_leader{etcd_cluster!=""} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "etcd on {{ $labels.host }} has no leader. Run `quorate status`."
      - alert: EtcdFrequentElections
        expr: increase(etcd_server_leader_changes_seen_total{etcd_cluster!=""}[15m]) > 4
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "etcd on {{ $labels.host }} keeps getting new leaders. Run `quorate status`, and look at the latencies."
      - alert: EtcdSlowSync
        expr: histogram_quantile(0.99, rate(etcd_disk_wal_fsync_duration_seconds_bucket{etcd_cluster!=""}[5m])) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The disk of {{ $labels.host }} is too slow for the raft log."
      - alert: EtcdSlowCommit
        expr: histogram_quantile(0.99, rate(etcd_disk_backend_commit_duration_seconds_bucket{etcd_cluster!=""}[5m])) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The disk of {{ $labels.host }} is too slow for the database."
      - alert: EtcdSlowPeer
        expr: histogram_quantile(0.99, rate(etcd_network_peer_round_trip_time_seconds_bucket{etcd_cluster!=""}[5m])) > 0.15
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The round trips from {{ $labels.host }} to a peer are slow."
      - alert: EtcdNearQuota
        expr: etcd_mvcc_db_total_size_in_bytes{etcd_cluster!=""} / etcd_server_quota_backend_bytes > 0.8
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The database on {{ $labels.host }} is near its quota. Run `quorate defrag`."
  - name: quorate
    rules:
      - alert: QuorateProblem
        expr: quorate_problem > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "`quorate status` reports {{ $labels.id }} for {{ $labels.cluster }}."
      - alert: QuorateStatusIsStale
        expr: time() - quorate_status_timestamp_seconds > 3600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "`quorate status` has not run for {{ $labels.cluster }} in an hour."
