# Every ingest replica reports every sensor and topic, hence the `max by`.
groups:
  - name: bandwatch-sensors
    rules:
      - alert: SensorSilent
        expr: time() - max by (sensor) (bandwatch_sensor_last_seen_timestamp_seconds) > 120
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.sensor }} has stopped reporting"
          description: Check its power and link. If it is retired, run `bandwatch sensors --forget NAME`.
      - alert: SensorUnhealthy
        expr: |
          max by (sensor) (bandwatch_sensor_healthy) == 0
          and time() - max by (sensor) (bandwatch_sensor_last_seen_timestamp_seconds) <= 120
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.sensor }} reports a problem"
          description: "`bandwatch sensors` says which."
      - alert: SpoolFilling
        expr: max by (sensor) (bandwatch_sensor_spool_bytes / (bandwatch_sensor_spool_limit_bytes > 0)) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The spool of {{ $labels.sensor }} is over half full"
          description: When it is full, the oldest samples go. Its link is too slow, or the pipeline pushes back.
      - alert: ClockSkewed
        expr: max by (sensor) (abs(bandwatch_sensor_clock_skew_seconds)) > 5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The clock of {{ $labels.sensor }} is over 5 s from the server's"
          description: Its results have the wrong time. Turn on NTP there or, if every sensor is off alike, on the server.

  # Sensors lose most while we are away and scrape nothing. increase() cannot see across that, so
  # each count is also compared with the last one that was seen, if any was.
  - name: bandwatch-lost-data
    interval: 1m
    rules:
      - record: sensor:bandwatch_dropped_blocks:max
        expr: max by (sensor) (bandwatch_sensor_dropped_blocks_total)
      - record: sensor:bandwatch_gap_seconds:max
        expr: max by (sensor) (bandwatch_sensor_gap_seconds_total)
      - alert: BlocksDropped
        expr: |
          increase(sensor:bandwatch_dropped_blocks:max[15m]) > 0
          or sensor:bandwatch_dropped_blocks:max
            - (last_over_time(sensor:bandwatch_dropped_blocks:max[7d] offset 15m) or 0 * sensor:bandwatch_dropped_blocks:max)
            > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.sensor }} has dropped blocks"
          description: Its spool was full. Give it a larger spool or a faster link, or use --squelch or --edge.
      - alert: SamplesMissed
        expr: |
          increase(sensor:bandwatch_gap_seconds:max[15m]) > 10
          or sensor:bandwatch_gap_seconds:max
            - (last_over_time(sensor:bandwatch_gap_seconds:max[7d] offset 15m) or 0 * sensor:bandwatch_gap_seconds:max)
            > 10
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.sensor }} has missed over 10 s of samples"
          description: Its receiver dropped out, or it cannot keep up with the sample rate.

  - name: bandwatch-pipeline
    rules:
      - alert: RecordsRejected
        expr: sum by (topic) (increase(bandwatch_rejected_records_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Records of {{ $labels.topic }} could not be processed"
          description: The reader's log gives each reason, and the topic `rejected` keeps the newest.
      - alert: LagGrowing
        expr: |
          max by (topic) (bandwatch_lag_records) > 100
          and max by (topic) (deriv(bandwatch_lag_records[5m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The reader of {{ $labels.topic }} is falling behind"
          description: Add workers or CPU. Nothing is lost until the topic and then a sensor's spool are full.
      - alert: TopicFull
        expr: max by (topic) (bandwatch_topic_bytes{topic!="rejected"} / bandwatch_topic_budget_bytes) > 0.9
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.topic }} has used up its budget"
          description: Its writers wait, and sensors spool. Its reader is down or too slow.
      - alert: ServiceDown
        # Not `up == 0`: a container that has ended is no longer a target.
        expr: |
          absent(bandwatch_healthy{job="ingest"}) or absent(bandwatch_healthy{job="preprocess"})
          or absent(bandwatch_healthy{job="classify"}) or absent(bandwatch_healthy{job="history"})
          or absent(bandwatch_healthy{job="train"}) or absent(bandwatch_healthy{job="console"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No {{ $labels.job }} is running"
          description: Its log's last line says why it ended.
      - alert: ServiceUnhealthy
        expr: min by (job) (bandwatch_healthy) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} cannot do its work"
          description: "`bandwatch status` says why."
      - alert: CertificateExpiring
        expr: min(bandwatch_certificate_expiry_timestamp_seconds) - time() < 30 * 86400
        labels: {severity: warning}
        annotations:
          summary: The certificate ends within 30 days
          description: Run `bandwatch provision` or `bandwatch secrets` again. Sensors need no change.

  - name: bandwatch-models
    rules:
      - alert: RefitFailed
        # A candidate that the gate rejects is no failure.
        expr: sum by (input_kind) (increase(bandwatch_refits_total{outcome="failed"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A refit of the {{ $labels.input_kind }} model failed"
          description: The live model is unchanged. `bandwatch models list` gives the cause.
      - alert: ModelNotLoading
        expr: max by (input_kind) (bandwatch_model_load_failed) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The chosen {{ $labels.input_kind }} model does not load"
          description: The one before it serves. `bandwatch status` gives the cause.

  # Drift is a sensor's last hour against its own day before, as sites differ too much for one limit.
  - name: bandwatch-drift
    interval: 1m
    rules:
      - record: sensor:bandwatch_results:increase1h
        expr: sum by (sensor) (increase(bandwatch_sensor_results_total[1h]))
      - record: sensor:bandwatch_unknown:increase1h
        expr: sum by (sensor) (increase(bandwatch_sensor_unknown_total[1h]))
      - record: sensor:bandwatch_confidence:increase1h
        expr: sum by (sensor) (increase(bandwatch_sensor_confidence_total[1h]))
      - record: sensor:bandwatch_named:increase1h
        expr: sensor:bandwatch_results:increase1h - sensor:bandwatch_unknown:increase1h
      - alert: UnknownShareRose
        expr: |
          sensor:bandwatch_unknown:increase1h / (sensor:bandwatch_results:increase1h >= 100)
          - sum_over_time(sensor:bandwatch_unknown:increase1h[1d] offset 1h)
            / sum_over_time(sensor:bandwatch_results:increase1h[1d] offset 1h)
          > 0.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The share of unknown at {{ $labels.sensor }} is up by over 20 points"
          description: Something new is on the air, or the receiver has changed. Review and label it in the console.
      - alert: ConfidenceFell
        expr: |
          sum_over_time(sensor:bandwatch_confidence:increase1h[1d] offset 1h)
            / sum_over_time(sensor:bandwatch_named:increase1h[1d] offset 1h)
          - sensor:bandwatch_confidence:increase1h / (sensor:bandwatch_named:increase1h >= 100)
          > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The mean confidence at {{ $labels.sensor }} is down by over 10 points"
          description: Check its antenna and gain, and review its doubtful emissions in the console.
