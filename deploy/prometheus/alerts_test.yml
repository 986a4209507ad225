# promtool test rules alerts_test.yml
# Each check lists every alert that is firing, so it also shows that the others are quiet.
rule_files: [alerts.yml]

tests:
  - name: an idle queue with a standby is quiet
    interval: 1m
    input_series:
      - {series: 'starfeed_ready{instance="a"}', values: 1x90}
      - {series: 'starfeed_ready{instance="b"}', values: 1x90}
      - {series: 'starfeed_active{instance="a", queue="order"}', values: 1x90}
      - {series: 'starfeed_active{instance="b", queue="order"}', values: 0x90}
      - {series: 'starfeed_stalled_seconds{instance="a", queue="order"}', values: 0x90}
      - {series: 'starfeed_messages_in_hand{instance="a", queue="order"}', values: 0x90}
    promql_expr_test:
      - expr: &firing 'count by (alertname, instance, queue, table) (ALERTS{alertstate="firing"})'
        eval_time: 80m
        exp_samples: []

  - name: a takeover is quiet
    interval: 1m
    input_series:
      - {series: 'starfeed_ready{instance="a"}', values: 1x9 stale}
      - {series: 'starfeed_ready{instance="b"}', values: 1x90}
      - {series: 'starfeed_active{instance="a", queue="order"}', values: 1x9 stale}
      - {series: 'starfeed_active{instance="b", queue="order"}', values: 0x10 1x80}
    promql_expr_test:
      - expr: *firing
        eval_time: 11m
        exp_samples: []
      - expr: *firing
        eval_time: 30m
        exp_samples: []

  - name: an outage is one alert, however many workers
    interval: 1m
    input_series:
      - {series: 'starfeed_ready{instance="a"}', values: 1x9 0x20}
      - {series: 'starfeed_ready{instance="b"}', values: 1x9 0x20}
      - {series: 'starfeed_active{instance="a", queue="order"}', values: 1x90}
      - {series: 'starfeed_active{instance="b", queue="order"}', values: 0x90}
      - {series: 'starfeed_stalled_seconds{instance="a", queue="order"}', values: 0x9 0+60x20}
      - {series: 'starfeed_messages_in_hand{instance="a", queue="order"}', values: 50x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 13m
        exp_samples: []
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="StarfeedDown"}', value: 1}

  - name: every worker is gone
    interval: 1m
    input_series:
      - {series: 'starfeed_ready{instance="a"}', values: 1x9 stale}
      - {series: 'starfeed_active{instance="a", queue="order"}', values: 1x9 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="StarfeedDown"}', value: 1}

  - name: cut-off workers are named, and their stale gauges don't count
    interval: 1m
    input_series:
      - {series: 'starfeed_ready{instance="a"}', values: 1x90}
      - {series: 'starfeed_ready{instance="b"}', values: 0x90}
      - {series: 'up{job="starfeed", instance="c"}', values: 0x90}
      - {series: 'starfeed_active{instance="a", queue="order"}', values: 1x90}
      - {series: 'starfeed_active{instance="b", queue="order"}', values: 0x90}
      - {series: 'starfeed_queue_depth{instance="b", queue="order"}', values: 50000x90}
      - {series: 'starfeed_open_rejects{instance="b", queue="order"}', values: 5x90}
      - {series: 'starfeed_inferred_members{instance="b", table="dim_customer"}', values: 500x90}
    promql_expr_test:
      - expr: *firing
        eval_time: 80m
        exp_samples:
          - {labels: '{alertname="StarfeedWorkerUnwell", instance="b"}', value: 1}
          - {labels: '{alertname="StarfeedWorkerUnwell", instance="c"}', value: 1}

  - name: one restart is quiet, and three are not
    interval: 1m
    input_series:
      - {series: 'starfeed_ready{instance="a"}', values: 1x90}
      - {series: 'process_start_time_seconds{job="starfeed", instance="a"}', values: 1x4 2x4 3x4 4x4}
    promql_expr_test:
      - expr: *firing
        eval_time: 7m
        exp_samples: []
      - expr: *firing
        eval_time: 17m
        exp_samples:
          - {labels: '{alertname="StarfeedRestarting", instance="a"}', value: 1}

  - name: every worker stands by
    interval: 1m
    input_series:
      - {series: 'starfeed_ready{instance="a"}', values: 1x90}
      - {series: 'starfeed_ready{instance="b"}', values: 1x90}
      - {series: 'starfeed_active{instance="a", queue="order"}', values: 0x90}
      - {series: 'starfeed_active{instance="b", queue="order"}', values: 0x90}
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples: []
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="StarfeedQueueUnattended", queue="order"}', value: 1}

  - name: a queue's only worker is gone
    interval: 1m
    input_series:
      - {series: 'starfeed_ready{instance="a"}', values: 1x90}
      - {series: 'starfeed_active{instance="b", queue="order"}', values: 1x9 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="StarfeedQueueUnattended", queue="order"}', value: 1}

  - name: the active worker is blocked with messages in hand
    interval: 1m
    input_series:
      - {series: 'starfeed_ready{instance="a"}', values: 1x90}
      - {series: 'starfeed_ready{instance="b"}', values: 1x90}
      - {series: 'starfeed_active{instance="a", queue="order"}', values: 1x90}
      - {series: 'starfeed_active{instance="b", queue="order"}', values: 0x90}
      - {series: 'starfeed_stalled_seconds{instance="a", queue="order"}', values: 0+60x90}
      - {series: 'starfeed_messages_in_hand{instance="a", queue="order"}', values: 1100x90}
      - {series: 'starfeed_stalled_seconds{instance="b", queue="order"}', values: 0x90}
      - {series: 'starfeed_messages_in_hand{instance="b", queue="order"}', values: 0x90}
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples: []
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="StarfeedQueueStalled", instance="a", queue="order"}', value: 1}
    alert_rule_test:
      - alertname: StarfeedQueueStalled
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, queue: order}
            exp_annotations:
              summary: "order is stalled: a is waiting on the database, with 1100 messages in hand."
              runbook: docs/runbook.md#starfeedqueuestalled

  - name: a where that skips most is quiet, until it skips all
    interval: 1m
    input_series:
      - {series: 'starfeed_ready{instance="a"}', values: 1x120}
      - {series: 'starfeed_skipped_records_total{instance="a", queue="order"}', values: 0+100x120}
      - {series: 'starfeed_records_total{instance="a", queue="order"}', values: 0+1x30 30x90}
    promql_expr_test:
      - expr: *firing
        eval_time: 80m
        exp_samples: []
      - expr: *firing
        eval_time: 100m
        exp_samples:
          - {labels: '{alertname="StarfeedAllSkipped", queue="order"}', value: 1}

  - name: messages keep coming back
    interval: 1m
    input_series:
      - {series: 'starfeed_ready{instance="a"}', values: 1x90}
      - {series: 'starfeed_delivery_returns{instance="a", queue="order"}', values: 9x9 10x9}
      - {series: 'starfeed_delivery_returns{instance="b", queue="order"}', values: 0x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="StarfeedDeliveryLimitNear", queue="order"}', value: 1}

  - name: a backlog isn't counted once for each worker
    interval: 1m
    input_series:
      - {series: 'starfeed_ready{instance="a"}', values: 1x90}
      - {series: 'starfeed_ready{instance="b"}', values: 1x90}
      - {series: 'starfeed_active{instance="a", queue="order"}', values: 1x90}
      - {series: 'starfeed_active{instance="b", queue="order"}', values: 0x90}
      - {series: 'starfeed_queue_depth{instance="a", queue="order"}', values: 6000x29 12000x30}
      - {series: 'starfeed_queue_depth{instance="b", queue="order"}', values: 6000x29 12000x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 29m
        exp_samples: []
      - expr: *firing
        eval_time: 50m
        exp_samples:
          - {labels: '{alertname="StarfeedBacklog", queue="order"}', value: 1}

  - name: the share of rejects is taken over all workers
    interval: 1m
    input_series:
      - {series: 'starfeed_ready{instance="a"}', values: 1x90}
      - {series: 'starfeed_messages_total{instance="a", queue="order", outcome="rejected"}', values: 0+20x60}
      - {series: 'starfeed_messages_total{instance="b", queue="order", outcome="loaded"}', values: 0+1000x20 20000x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: []
      - expr: *firing
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="StarfeedRejectingMany", queue="order"}', value: 1}

  - name: one bad message on a quiet queue is a warning, until it is dealt with
    interval: 1m
    input_series:
      - {series: 'starfeed_ready{instance="a"}', values: 1x90}
      - {series: 'starfeed_messages_total{instance="a", queue="order", outcome="rejected"}', values: 0 1x60}
      - {series: 'starfeed_open_rejects{instance="a", queue="order"}', values: 0 1x40 0x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 8m
        exp_samples: []
      - expr: *firing
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="StarfeedOpenRejects", queue="order"}', value: 1}
      - expr: *firing
        eval_time: 45m
        exp_samples: []

  - name: inferred members pile up
    interval: 1m
    input_series:
      - {series: 'starfeed_ready{instance="a"}', values: 1x90}
      - {series: 'starfeed_ready{instance="b"}', values: 1x90}
      - {series: 'starfeed_inferred_members{instance="a", table="dim_customer"}', values: 60x9 200x80}
      - {series: 'starfeed_inferred_members{instance="b", table="dim_customer"}', values: 60x9 200x80}
    promql_expr_test:
      - expr: *firing
        eval_time: 65m
        exp_samples: []
      - expr: *firing
        eval_time: 75m
        exp_samples:
          - {labels: '{alertname="StarfeedInferredMembers", table="dim_customer"}', value: 1}

  - name: a producer adds an element
    interval: 1m
    input_series:
      - {series: 'starfeed_ready{instance="a"}', values: 1x90}
      - {series: 'starfeed_unread_elements_total{instance="a", queue="order"}', values: 0x9 3x80}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="StarfeedUnreadElements", queue="order"}', value: 1}
      - expr: *firing
        eval_time: 80m
        exp_samples: []
