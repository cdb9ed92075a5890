# `promtool test rules` runs these. In each, one series should fire its alert and a near miss not.
rule_files: [alerts.yml]

tests:
  - interval: 1m
    input_series:
      - {series: 'bandwatch_sensor_last_seen_timestamp_seconds{sensor="gone",instance="a"}', values: 0+60x5 300x10}
      - {series: 'bandwatch_sensor_last_seen_timestamp_seconds{sensor="ill",instance="a"}', values: 0+60x16}
      - {series: 'bandwatch_sensor_last_seen_timestamp_seconds{sensor="ill",instance="b"}', values: 0x16}
      - {series: 'bandwatch_sensor_healthy{sensor="gone"}', values: 1x5 0x10}
      - {series: 'bandwatch_sensor_healthy{sensor="ill"}', values: 0x16}
      - {series: 'bandwatch_sensor_spool_bytes{sensor="ill"}', values: 60x16}
      - {series: 'bandwatch_sensor_spool_limit_bytes{sensor="ill"}', values: 100x16}
      - {series: 'bandwatch_sensor_spool_bytes{sensor="file"}', values: 60x16}
      - {series: 'bandwatch_sensor_spool_limit_bytes{sensor="file"}', values: 0x16}
    promql_expr_test:
      - expr: ALERTS{alertname=~"S(ensor|pool).*",alertstate="firing"}
        eval_time: 4m
      - expr: sum by (alertname, sensor) (ALERTS{alertname=~"S(ensor|pool).*",alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="SensorSilent",sensor="gone"}', value: 1}
          - {labels: '{alertname="SensorUnhealthy",sensor="ill"}', value: 1}
          - {labels: '{alertname="SpoolFilling",sensor="ill"}', value: 1}

  - interval: 1m
    input_series:
      - {series: 'bandwatch_sensor_dropped_blocks_total{sensor="full"}', values: 0x5 1x30}
      - {series: 'bandwatch_sensor_dropped_blocks_total{sensor="restarted"}', values: 9x5 0x30}
      - {series: 'bandwatch_sensor_gap_seconds_total{sensor="shaky"}', values: 0x5 30x30}
      - {series: 'bandwatch_sensor_gap_seconds_total{sensor="restarted"}', values: 0x5 2x30}
      - {series: 'bandwatch_rejected_records_total{topic="iq"}', values: 0x5 1x30}
      - {series: 'bandwatch_rejected_records_total{topic="psd"}', values: 0x36}
    promql_expr_test:
      - expr: sum by (alertname, sensor, topic) (ALERTS{alertname!="ServiceDown",alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="BlocksDropped",sensor="full"}', value: 1}
          - {labels: '{alertname="SamplesMissed",sensor="shaky"}', value: 1}
          - {labels: '{alertname="RecordsRejected",topic="iq"}', value: 1}
      - expr: ALERTS{alertname!="ServiceDown"}
        eval_time: 30m

  - interval: 1m
    input_series:
      - {series: 'bandwatch_sensor_clock_skew_seconds{sensor="ahead"}', values: 7200x16}
      - {series: 'bandwatch_sensor_clock_skew_seconds{sensor="behind"}', values: -6x16}
      - {series: 'bandwatch_sensor_clock_skew_seconds{sensor="near"}', values: -4x16}
      - {series: 'bandwatch_sensor_clock_skew_seconds{sensor="delayed"}', values: 0x7 -9x2 0x6}
    promql_expr_test:
      - expr: sum by (alertname, sensor) (ALERTS{alertname="ClockSkewed",alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="ClockSkewed",sensor="ahead"}', value: 1}
          - {labels: '{alertname="ClockSkewed",sensor="behind"}', value: 1}

  # The server is away for an hour, and comes back under another address.
  - interval: 1m
    input_series:
      - {series: 'bandwatch_sensor_dropped_blocks_total{sensor="full",instance="a"}', values: 3x20 stale}
      - {series: 'bandwatch_sensor_dropped_blocks_total{sensor="full",instance="b"}', values: _x80 500x30}
      - {series: 'bandwatch_sensor_dropped_blocks_total{sensor="coped",instance="a"}', values: 3x20 stale}
      - {series: 'bandwatch_sensor_dropped_blocks_total{sensor="coped",instance="b"}', values: _x80 3x30}
      - {series: 'bandwatch_sensor_gap_seconds_total{sensor="new",instance="b"}', values: _x80 60x30}
    promql_expr_test:
      - expr: sum by (alertname, sensor) (ALERTS{alertname!="ServiceDown",alertstate="firing"})
        eval_time: 85m
        exp_samples:
          - {labels: '{alertname="BlocksDropped",sensor="full"}', value: 1}
          - {labels: '{alertname="SamplesMissed",sensor="new"}', value: 1}
      - expr: ALERTS{alertname!="ServiceDown"}
        eval_time: 100m

  - interval: 1m
    input_series:
      - {series: 'bandwatch_lag_records{topic="iq"}', values: 0+50x15}
      - {series: 'bandwatch_lag_records{topic="psd"}', values: 9000-50x15}  # draining
      - {series: 'bandwatch_lag_records{topic="features"}', values: 0+1x15}
      - {series: 'bandwatch_topic_bytes{topic="iq"}', values: 95x15}
      - {series: 'bandwatch_topic_bytes{topic="results"}', values: 50x15}
      - {series: 'bandwatch_topic_bytes{topic="rejected"}', values: 95x15}
      - {series: 'bandwatch_topic_budget_bytes{topic="iq"}', values: 100x15}
      - {series: 'bandwatch_topic_budget_bytes{topic="results"}', values: 100x15}
      - {series: 'bandwatch_topic_budget_bytes{topic="rejected"}', values: 100x15}
      - {series: 'bandwatch_healthy{job="ingest"}', values: 1x15}
      - {series: 'bandwatch_healthy{job="preprocess"}', values: 1x5 stale}
      - {series: 'bandwatch_healthy{job="classify",instance="a"}', values: 1x15}
      - {series: 'bandwatch_healthy{job="classify",instance="b"}', values: 0x15}
      - {series: 'bandwatch_healthy{job="history"}', values: 1x13 0 1}
      - {series: 'bandwatch_healthy{job="train"}', values: 1x15}
      - {series: 'bandwatch_healthy{job="console"}', values: 1x15}
      - {series: bandwatch_certificate_expiry_timestamp_seconds, values: 2592600x15}  # 30 days and 10 min
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 1m
      - expr: sum by (alertname, job, topic) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="LagGrowing",topic="iq"}', value: 1}
          - {labels: '{alertname="TopicFull",topic="iq"}', value: 1}
          - {labels: '{alertname="ServiceDown",job="preprocess"}', value: 1}
          - {labels: '{alertname="ServiceUnhealthy",job="classify"}', value: 1}
          - {labels: '{alertname="CertificateExpiring"}', value: 1}

  - interval: 1m
    input_series:
      - {series: 'bandwatch_refits_total{input_kind="iq",outcome="failed"}', values: 0x5 1x10}
      - {series: 'bandwatch_refits_total{input_kind="psd",outcome="rejected"}', values: 0x5 1x10}
      - {series: 'bandwatch_model_load_failed{input_kind="iq"}', values: 0x15}
      - {series: 'bandwatch_model_load_failed{input_kind="psd"}', values: 1x15}
    promql_expr_test:
      - expr: sum by (alertname, input_kind) (ALERTS{alertname!="ServiceDown",alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="RefitFailed",input_kind="iq"}', value: 1}
          - {labels: '{alertname="ModelNotLoading",input_kind="psd"}', value: 1}

  # After four hours, `new` hears strangers and `deaf` grows unsure. `odd` always was both, and
  # `quiet` changes as much as they do, but on too few emissions to tell.
  - interval: 1m
    input_series:
      - {series: 'bandwatch_sensor_results_total{sensor="new"}', values: 0+100x330}
      - {series: 'bandwatch_sensor_unknown_total{sensor="new"}', values: 0+10x240 2450+50x90}
      - {series: 'bandwatch_sensor_confidence_total{sensor="new"}', values: 0+81x240 19485+45x90}
      - {series: 'bandwatch_sensor_results_total{sensor="deaf"}', values: 0+100x330}
      - {series: 'bandwatch_sensor_unknown_total{sensor="deaf"}', values: 0x330}
      - {series: 'bandwatch_sensor_confidence_total{sensor="deaf"}', values: 0+90x240 21670+70x90}
      - {series: 'bandwatch_sensor_results_total{sensor="odd"}', values: 0+100x330}
      - {series: 'bandwatch_sensor_unknown_total{sensor="odd"}', values: 0+60x330}
      - {series: 'bandwatch_sensor_confidence_total{sensor="odd"}', values: 0+20x330}
      - {series: 'bandwatch_sensor_results_total{sensor="quiet"}', values: 0+1x330}
      - {series: 'bandwatch_sensor_unknown_total{sensor="quiet"}', values: 0x240 1+1x90}
      - {series: 'bandwatch_sensor_confidence_total{sensor="quiet"}', values: 0+1x240 240x90}
    promql_expr_test:
      - expr: ALERTS{alertname!="ServiceDown"}
        eval_time: 4h
      - expr: sum by (alertname, sensor) (ALERTS{alertname!="ServiceDown",alertstate="firing"})
        eval_time: 5h15m
        exp_samples:
          - {labels: '{alertname="UnknownShareRose",sensor="new"}', value: 1}
          - {labels: '{alertname="ConfidenceFell",sensor="deaf"}', value: 1}
