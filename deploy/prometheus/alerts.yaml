groups:
  - name: waypost
    rules:
      - alert: WaypostFailureRate
        # With under five failures, one bad task of a quiet agent would be a high rate.
        expr: |
          sum by (agent_type) (increase(waypost_task_transitions_total{state="failed"}[5m]))
            / sum by (agent_type) (increase(waypost_task_transitions_total{state=~"completed|failed"}[5m])) > 0.05
          and sum by (agent_type) (increase(waypost_task_transitions_total{state="failed"}[5m])) >= 5
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the tasks of {{ $labels.agent_type }} fail"

      - alert: WaypostBacklog
        # Every node reports the whole cluster's backlog.
        expr: max by (tenant, agent_type) (waypost_task_backlog) > 100
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} tasks wait for {{ $labels.agent_type }}"

      - alert: WaypostTokenBurn
        expr: sum by (agent_type) (rate(waypost_reported_tokens_total[10m])) * 3600 > 1000000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.agent_type }} reports {{ $value | humanize }} tokens an hour"

      - alert: WaypostSecretScanHit
        # A series begins with its first hit, which increase() alone would miss.
        expr: |
          sum by (kind) (
            (waypost_secret_scan_hits_total unless last_over_time(waypost_secret_scan_hits_total[1h] offset 10m))
            or increase(waypost_secret_scan_hits_total[10m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "The scan refused a secret ({{ $labels.kind }}). The log's secret_detected names the caller"

      - alert: WaypostLogDamaged
        expr: increase(waypost_log_checkpoint_refusals_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses to sign the event log. Run waypost audit verify"

      - alert: WaypostKafkaExportStalled
        # A busy export always has some lag, but that also falls. Every node reports the whole of it.
        expr: max(waypost_kafka_export_lag_records > 0 and resets(waypost_kafka_export_lag_records[5m]) == 0)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} log records wait for Kafka, and nothing past them is deleted. See kafka_failed in the log"

      - alert: WaypostNodeDown
        expr: up{job="waypost"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
