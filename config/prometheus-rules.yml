# Example alert rules for Prometheus. They assume a scrape job named "beliefd".
groups:
  - name: beliefd
    rules:
      - alert: BeliefdDown
        expr: up{job="beliefd"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} does not answer."}

      - alert: BeliefdBrokerLost
        expr: beliefd_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} cannot use its MQTT broker or NATS. /readyz says why."}

      - alert: BeliefdUnpublished
        expr: increase(beliefd_unpublished_total[10m]) > 0
        labels: {severity: warning}
        annotations: {summary: "The MQTT broker refuses some beliefs or alerts. The log names their topics."}

      - alert: BeliefdAlertRaised
        expr: beliefd_active_alerts > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.alert }} is raised for {{ $value }} keys. GET /alerts lists them."}

      - alert: BeliefdNoEvents
        expr: rate(beliefd_events_total[15m]) == 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} has had no event for half an hour."}

      - alert: BeliefdRejectingLines
        expr: rate(beliefd_rejected_total[10m]) > ignoring (code) group_left 0.01 * rate(beliefd_events_total[10m])
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Over one line in a hundred is rejected as {{ $labels.code }}."}

      - alert: BeliefdSlow
        expr: histogram_quantile(0.99, rate(beliefd_latency_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Replies are slow. beliefd_sync_seconds shows whether the disk is why."}

      - alert: BeliefdPredictionsWorse
        expr: >-
          rate(beliefd_log_loss_total[1d]) / rate(beliefd_labels_total[1d])
          > 1.5 * rate(beliefd_log_loss_total[14d]) / rate(beliefd_labels_total[14d])
          and increase(beliefd_labels_total[1d]) > 100
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "The log loss on {{ $labels.node }} is half as much again as usual."}
