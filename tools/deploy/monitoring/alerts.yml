# Each cluster is one Prometheus job whose name starts with "weirmq". The owner's series move from
# instance to instance, so rules about them drop the instance, and an alert outlasts a takeover.
groups:
  - name: weirmq-cluster
    rules:
      - alert: WeirMQNoOwner
        expr: count by (job) (up{job=~"weirmq.*"}) unless on (job) weirmq_instance_owner == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No instance of {{ $labels.job }} owns the shard, so no message moves.
          runbook: &cluster docs/troubleshooting.md#the-cluster
      - alert: WeirMQInstanceDown
        expr: up{job=~"weirmq.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
          runbook: *cluster
      - alert: WeirMQInstanceNotReady
        expr: weirmq_instance_ready == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs, but cannot serve clients."
          runbook: *cluster
      - alert: WeirMQOwnerKeepsChanging
        expr: max by (job) (weirmq_shard_epoch) - min by (job) (min_over_time(weirmq_shard_epoch[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: The owner has changed {{ $value }} times in 15 minutes.
          runbook: *cluster
      - alert: WeirMQStoreFailing
        expr: sum by (job, instance) (rate(weirmq_store_failures_total[2m])) / sum by (job, instance) (rate(weirmq_store_requests_total[2m])) > 0.1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls from {{ $labels.instance }} to the bucket fail."
          runbook: *cluster
      - alert: WeirMQCommitsSlow
        expr: histogram_quantile(0.99, sum by (job, le) (rate(weirmq_commit_duration_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One commit in a hundred takes {{ $value | humanizeDuration }} or more.
          runbook: *cluster
      - alert: WeirMQStandbyNotConfirming
        # A share of the time, since a standby that comes and goes is no better than none.
        expr: |
          sum by (job) (sum_over_time(weirmq_standby_confirming[5m])) / sum by (job) (count_over_time(weirmq_standby_confirming[5m])) < 0.5
            and on (job) weirmq_standby_wanted == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The bucket confirms in place of the standby, which is slower and costs more.
          runbook: *cluster
      - alert: WeirMQStandbyTailLost
        expr: time() - max by (job) (weirmq_standby_tail_lost_time_seconds > 0) < 3600
        labels: {severity: critical}
        annotations:
          summary: An owner took over without the standby {{ $value | humanizeDuration }} ago, so confirmed messages may be lost.
          runbook: *cluster
      - alert: WeirMQHistoryBehind
        expr: max by (job) (weirmq_history_lag_seconds) > 180
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The history is {{ $value | humanizeDuration }} behind, and the log grows in the bucket meanwhile.
          runbook: *cluster
      - alert: WeirMQHistoryFailing
        expr: max by (job) (weirmq_history_failing) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The history cannot be written, and the log grows in the bucket meanwhile.
          runbook: *cluster
      - alert: WeirMQBridgeDown
        expr: sum by (job) (weirmq_bridges{state="down"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Bridges to other brokers that are down: {{ $value }}."
          runbook: *cluster

  - name: weirmq-messages
    rules:
      - alert: WeirMQQueueStuck
        expr: |
          max by (job, destination) (weirmq_destination_oldest_age_seconds{kind="queue", destination!~"(.*[.])?DLQ([.].*)?|lost[+]found.*"}) > 900
            unless on (job, destination) weirmq_destination_paused{kind="queue"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The oldest message of {{ $labels.destination }} came {{ $value | humanizeDuration }} ago.
          runbook: &messages docs/troubleshooting.md#messages
      - alert: WeirMQConsumerStuck
        expr: max by (job, kind, destination) (weirmq_destination_held_seconds) > 300
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A consumer of {{ $labels.destination }} has been at one message for {{ $value | humanizeDuration }}.
          runbook: *messages
      - alert: WeirMQQueueLeftPaused
        expr: max by (job, destination) (weirmq_destination_paused{kind="queue"}) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.destination }} has been paused for over an hour."
          runbook: *messages
      - alert: WeirMQProducersBlocked
        expr: max by (job, limit) (max_over_time(weirmq_producers_blocked[1m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Flow control holds producers back, by the limit {{ $labels.limit }}.
          runbook: *messages
      - alert: WeirMQDeadLetters
        expr: max by (job, destination) (weirmq_destination_waiting{kind="queue", destination=~"(.*[.])?DLQ([.].*)?|lost[+]found.*"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Messages in {{ $labels.destination }}: {{ $value }}."
          runbook: *messages
      - alert: WeirMQMessagesUnrouted
        expr: sum by (job) (increase(weirmq_shard_unrouted_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Messages have reached no target, and were dropped.
          runbook: *messages
      - alert: WeirMQSubscriptionBehind
        expr: max by (job, client_id, subscription) (weirmq_subscription_oldest_age_seconds > 900 and weirmq_subscription_active > 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The subscription {{ $labels.subscription }} of {{ $labels.client_id }} is {{ $value | humanizeDuration }} behind.
          runbook: *messages
      - alert: WeirMQSubscriptionAbandoned
        expr: max by (job, client_id, subscription) (weirmq_subscription_waiting > 0 and weirmq_subscription_offline_seconds > 3600)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The subscription {{ $labels.subscription }} of {{ $labels.client_id }} has been offline for over an hour. Waiting: {{ $value }}."
          runbook: *messages
      - alert: WeirMQSubscriptionDropping
        expr: sum by (job, client_id, subscription, reason) (increase(weirmq_subscription_dropped_total{reason!="deleted"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The subscription {{ $labels.subscription }} of {{ $labels.client_id }} loses messages as {{ $labels.reason }}.
          runbook: *messages

  - name: weirmq-access
    rules:
      - alert: WeirMQCertificateExpiring
        expr: weirmq_certificate_expiry_time_seconds - time() < 14 * 86400
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The certificate of {{ $labels.instance }} has {{ $value | humanizeDuration }} left.
          runbook: &access docs/troubleshooting.md#access
      - alert: WeirMQReloadFailing
        expr: weirmq_reload_failing == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot load its {{ $labels.files }} files, and would not start with them."
          runbook: *access
      - alert: WeirMQLoginsFailing
        expr: sum by (job) (increase(weirmq_logins_failed_total[5m])) > 20
        labels: {severity: warning}
        annotations:
          summary: '{{ $value | printf "%.0f" }} logins have failed in 5 minutes.'
          runbook: *access
      - alert: WeirMQConnectionsRefused
        expr: sum by (job, instance, protocol) (increase(weirmq_connections_refused_total[5m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} turns {{ $labels.protocol }} clients away at its limit of connections."
          runbook: *access
