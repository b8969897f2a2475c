# For `promtool test rules`. Each case has a series that must fire, and one that must not.
rule_files: [../../deploy/prometheus/alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'waypost_task_transitions_total{instance="a",agent_type="bad",state="failed"}', values: 0+10x20}
      - {series: 'waypost_task_transitions_total{instance="b",agent_type="bad",state="completed"}', values: 0+90x20}
      - {series: 'waypost_task_transitions_total{instance="a",agent_type="bad",state="working"}', values: 0+900x20}
      - {series: 'waypost_task_transitions_total{instance="a",agent_type="good",state="failed"}', values: 0+4x20}
      - {series: 'waypost_task_transitions_total{instance="b",agent_type="good",state="completed"}', values: 0+96x20}
      - {series: 'waypost_task_transitions_total{instance="a",agent_type="quiet",state="failed"}', values: 0+0.5x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: WaypostFailureRate}
      - eval_time: 12m
        alertname: WaypostFailureRate
        exp_alerts:
          - exp_labels: {severity: critical, agent_type: bad}
            exp_annotations: {summary: 10% of the tasks of bad fail}

  - interval: 1m
    input_series:
      - {series: 'waypost_task_backlog{instance="a",tenant="default",agent_type="slow"}', values: 101x20}
      - {series: 'waypost_task_backlog{instance="a",tenant="default",agent_type="busy"}', values: 100x20}
      - {series: 'waypost_task_backlog{instance="b",tenant="default",agent_type="busy"}', values: 100x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: WaypostBacklog}
      - eval_time: 11m
        alertname: WaypostBacklog
        exp_alerts:
          - exp_labels: {severity: warning, tenant: default, agent_type: slow}
            exp_annotations: {summary: 101 tasks wait for slow}

  - interval: 1m
    input_series:
      - {series: 'waypost_reported_tokens_total{instance="a",agent_type="wordy"}', values: 0+10000x30}
      - {series: 'waypost_reported_tokens_total{instance="b",agent_type="wordy"}', values: 0+10000x30}
      - {series: 'waypost_reported_tokens_total{instance="a",agent_type="terse"}', values: 0+16000x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: WaypostTokenBurn
        exp_alerts:
          - exp_labels: {severity: warning, agent_type: wordy}
            exp_annotations: {summary: wordy reports 1.2M tokens an hour}

  # The first hit at minute 20, a missed scrape at minute 36, and the second hit at minute 60.
  - interval: 1m
    input_series:
      - {series: 'waypost_secret_scan_hits_total{source="sdk",kind="jwt"}', values: _x20 1x15 stale 1x22 2x5}
    alert_rule_test:
      - {eval_time: 19m, alertname: WaypostSecretScanHit}
      - eval_time: 21m
        alertname: WaypostSecretScanHit
        exp_alerts: &hit
          - exp_labels: {severity: warning, kind: jwt}
            exp_annotations: {summary: The scan refused a secret (jwt). The log's secret_detected names the caller}
      - {eval_time: 46m, alertname: WaypostSecretScanHit}
      - {eval_time: 61m, alertname: WaypostSecretScanHit, exp_alerts: *hit}

  - interval: 1m
    input_series:
      - {series: 'waypost_log_checkpoint_refusals_total{instance="a"}', values: 0 0 1 1 1}
      - {series: 'waypost_log_checkpoint_refusals_total{instance="b"}', values: 0x4}
      - {series: 'up{job="waypost",instance="a"}', values: 1 1 1 1 0}
      - {series: 'up{job="waypost",instance="b"}', values: 1 0 0 0 0}
    alert_rule_test:
      - eval_time: 4m
        alertname: WaypostLogDamaged
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: a refuses to sign the event log. Run waypost audit verify}
      - eval_time: 4m
        alertname: WaypostNodeDown
        exp_alerts:
          - exp_labels: {severity: warning, job: waypost, instance: b}
            exp_annotations: {summary: b does not answer}

  # Busy until minute 20, stalled until 40, and then it catches up. The other node has no export.
  - interval: 1m
    input_series:
      - series: 'waypost_kafka_export_lag_records{instance="a"}'
        values: 9 40 7 30 8 50 6 20 9 40 7 30 8 50 6 20 9 40 7 30 0+100x10 1000x9 900-100x9 0x20
      - {series: 'waypost_kafka_export_lag_records{instance="b"}', values: 0x70}
    alert_rule_test:
      - {eval_time: 19m, alertname: WaypostKafkaExportStalled}
      - {eval_time: 29m, alertname: WaypostKafkaExportStalled}
      - eval_time: 39m
        alertname: WaypostKafkaExportStalled
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: 1000 log records wait for Kafka, and nothing past them is deleted. See kafka_failed in the log
      - {eval_time: 45m, alertname: WaypostKafkaExportStalled}
      - {eval_time: 70m, alertname: WaypostKafkaExportStalled}
