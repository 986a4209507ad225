# For the workers of one warehouse, scraped as the job "starfeed".
# Counters are summed over workers. Gauges describe the same queue or table on every worker, and
# stand still on one that is cut off, so they are taken from those that are active or ready.
groups:
  - name: starfeed
    rules:
      - alert: StarfeedDown
        expr: absent(starfeed_ready == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker is ready.
          runbook: docs/runbook.md#starfeeddown

      - alert: StarfeedWorkerUnwell
        expr: (up{job="starfeed"} == 0 or starfeed_ready == 0) and on () starfeed_ready == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is down or not ready."
          runbook: docs/runbook.md#starfeedworkerunwell

      - alert: StarfeedRestarting
        expr: changes(process_start_time_seconds{job="starfeed"}[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps restarting."
          runbook: docs/runbook.md#starfeedrestarting

      # Looks back, since a queue's series vanish with its last worker.
      - alert: StarfeedQueueUnattended
        expr: |
          count by (queue) (last_over_time(starfeed_active[6h]))
            unless on (queue) starfeed_active == 1
            and on () starfeed_ready == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker consumes {{ $labels.queue }}.
          runbook: docs/runbook.md#starfeedqueueunattended

      - alert: StarfeedQueueStalled
        expr: |
          starfeed_messages_in_hand
            and starfeed_stalled_seconds > 120
            and on (instance) starfeed_ready == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.queue }} is stalled: {{ $labels.instance }} is waiting on the database,
            with {{ $value }} messages in hand.
          runbook: docs/runbook.md#starfeedqueuestalled

      - alert: StarfeedAllSkipped
        expr: |
          sum by (queue) (increase(starfeed_skipped_records_total[1h])) >= 10
            unless sum by (queue) (increase(starfeed_records_total[1h])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: For an hour, `where` has skipped every record of {{ $labels.queue }}.
          runbook: docs/runbook.md#starfeedallskipped

      - alert: StarfeedDeliveryLimitNear
        expr: max by (queue) (starfeed_delivery_returns) >= 10
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: RabbitMQ may soon drop messages from {{ $labels.queue }}.
          runbook: docs/runbook.md#starfeeddeliverylimitnear

      - alert: StarfeedBacklog
        expr: max by (queue) (starfeed_queue_depth and starfeed_active == 1) > 10000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 10,000 messages wait in {{ $labels.queue }}.
          runbook: docs/runbook.md#starfeedbacklog

      - alert: StarfeedRejectingMany
        expr: |
          sum by (queue) (increase(starfeed_messages_total{outcome="rejected"}[10m])) >= 10
            > 0.1 * sum by (queue) (increase(starfeed_messages_total[10m]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over a tenth of {{ $labels.queue }} is being rejected.
          runbook: docs/runbook.md#starfeedrejectingmany

      - alert: StarfeedOpenRejects
        expr: max by (queue) (starfeed_open_rejects and on (instance) starfeed_ready == 1) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Rejects from {{ $labels.queue }} wait to be replayed or dropped.
          runbook: docs/runbook.md#starfeedopenrejects

      - alert: StarfeedInferredMembers
        expr: max by (table) (starfeed_inferred_members and on (instance) starfeed_ready == 1) > 100
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Over 100 members of {{ $labels.table }} wait for their first record.
          runbook: docs/runbook.md#starfeedinferredmembers

      - alert: StarfeedUnreadElements
        expr: sum by (queue) (increase(starfeed_unread_elements_total[1h])) > 0
        labels: {severity: info}
        annotations:
          summary: Messages in {{ $labels.queue }} have elements that the model doesn't read.
          runbook: docs/runbook.md#starfeedunreadelements
