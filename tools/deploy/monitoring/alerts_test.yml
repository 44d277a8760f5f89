# promtool test rules alerts_test.yml
# A case lists all the alerts that fire at a time, so the series beside the faulty ones must fire none.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a takeover is no incident, and a cluster without an owner is
    interval: 1m
    input_series:
      - {series: 'up{job="weirmq", instance="a"}', values: 1 1 0x10}
      - {series: 'up{job="weirmq", instance="b"}', values: 1x12}
      - {series: 'weirmq_instance_owner{job="weirmq", instance="a"}', values: 1 1 stale}
      - {series: 'weirmq_instance_owner{job="weirmq", instance="b"}', values: 0 0 0 1 1 1 0x6}
      - {series: 'weirmq_instance_ready{job="weirmq", instance="b"}', values: 1 1 0 1 1 1 0x6}
    promql_expr_test:
      - eval_time: 3m
        expr: &firing count without (alertstate, job, severity) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WeirMQInstanceDown", instance="a"}', value: 1}
      - eval_time: 9m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WeirMQNoOwner"}', value: 1}
          - {labels: '{alertname="WeirMQInstanceDown", instance="a"}', value: 1}
          - {labels: '{alertname="WeirMQInstanceNotReady", instance="b"}', value: 1}

  - name: every instance is gone
    interval: 1m
    input_series:
      - {series: 'up{job="weirmq", instance="a"}', values: 0x5}
    promql_expr_test:
      - eval_time: 1m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WeirMQNoOwner"}', value: 1}

  - name: a rolling restart, and then a duel
    interval: 1m
    input_series:
      - {series: 'weirmq_shard_epoch{job="weirmq", instance="a"}', values: 1 2 3 stale}
      - {series: 'weirmq_shard_epoch{job="weirmq", instance="b"}', values: _x3 4x19 5+1x9}
    promql_expr_test:
      - eval_time: 10m
        expr: *firing
        exp_samples: []
      - eval_time: 30m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WeirMQOwnerKeepsChanging"}', value: 1}

  - name: the store fails for one instance, and seldom for another
    interval: 1m
    input_series:
      - {series: 'weirmq_store_requests_total{job="weirmq", instance="a", operation="create"}', values: 0+100x10}
      - {series: 'weirmq_store_failures_total{job="weirmq", instance="a", operation="create"}', values: 0+50x10}
      - {series: 'weirmq_store_requests_total{job="weirmq", instance="b", operation="create"}', values: 0+100x10}
      - {series: 'weirmq_store_failures_total{job="weirmq", instance="b", operation="create"}', values: 0+1x10}
    promql_expr_test:
      - eval_time: 2m
        expr: *firing
        exp_samples: []
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WeirMQStoreFailing", instance="a"}', value: 1}

  - name: commits turn slow
    interval: 1m
    input_series:
      - {series: 'weirmq_commit_duration_seconds_bucket{job="weirmq", instance="a", le="1"}', values: 0+100x15 1590+90x15}
      - {series: 'weirmq_commit_duration_seconds_bucket{job="weirmq", instance="a", le="2.5"}', values: 0+100x31}
      - {series: 'weirmq_commit_duration_seconds_bucket{job="weirmq", instance="a", le="+Inf"}', values: 0+100x31}
    promql_expr_test:
      - eval_time: 15m
        expr: *firing
        exp_samples: []
      - eval_time: 30m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WeirMQCommitsSlow"}', value: 1}

  - name: the standby pauses once, and later comes and goes
    interval: 1m
    input_series:
      - {series: 'weirmq_standby_wanted{job="weirmq", instance="a"}', values: 1x40}
      - {series: 'weirmq_standby_confirming{job="weirmq", instance="a"}', values: 1x4 0 1x9 0 0 0 1 0 0 0 1 0 0 0 1 0 0 0}
    promql_expr_test:
      - eval_time: 12m
        expr: *firing
        exp_samples: []
      - eval_time: 27m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WeirMQStandbyNotConfirming"}', value: 1}

  - name: no standby is wanted
    interval: 1m
    input_series:
      - {series: 'weirmq_standby_wanted{job="weirmq", instance="a"}', values: 0x20}
      - {series: 'weirmq_standby_confirming{job="weirmq", instance="a"}', values: 0x20}
    promql_expr_test:
      - eval_time: 20m
        expr: *firing
        exp_samples: []

  - name: a lost tail is news for an hour
    interval: 1m
    input_series:
      - {series: 'weirmq_standby_tail_lost_time_seconds{job="weirmq", instance="a"}', values: 0x9 600x70}
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples: []
      - eval_time: 11m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WeirMQStandbyTailLost"}', value: 1}
      - eval_time: 71m
        expr: *firing
        exp_samples: []

  - name: the history cannot be written
    interval: 1m
    input_series:
      - {series: 'weirmq_history_lag_seconds{job="weirmq", instance="a"}', values: 60x10 120+60x15}
      - {series: 'weirmq_history_failing{job="weirmq", instance="a"}', values: 0x10 1x15}
    promql_expr_test:
      - eval_time: 10m
        expr: *firing
        exp_samples: []
      - eval_time: 14m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WeirMQHistoryFailing"}', value: 1}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WeirMQHistoryFailing"}', value: 1}
          - {labels: '{alertname="WeirMQHistoryBehind"}', value: 1}

  - name: a bridge stays down through a takeover
    interval: 1m
    input_series:
      - {series: 'weirmq_bridges{job="weirmq", instance="a", state="open"}', values: 1x5}
      - {series: 'weirmq_bridges{job="weirmq", instance="a", state="down"}', values: 0 0 0 1 1 stale}
      - {series: 'weirmq_bridges{job="weirmq", instance="b", state="down"}', values: 0x4 1x3}
    promql_expr_test:
      - eval_time: 4m
        expr: *firing
        exp_samples: []
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WeirMQBridgeDown"}', value: 1}

  - name: old messages
    interval: 1m
    input_series:
      - {series: 'weirmq_destination_oldest_age_seconds{job="weirmq", instance="a", kind="queue", destination="orders"}', values: 0+60x70}
      - {series: 'weirmq_destination_held_seconds{job="weirmq", instance="a", kind="queue", destination="orders"}', values: 0+60x70}
      - {series: 'weirmq_destination_waiting{job="weirmq", instance="a", kind="queue", destination="orders"}', values: 500x70}
      - {series: 'weirmq_destination_oldest_age_seconds{job="weirmq", instance="a", kind="queue", destination="parked"}', values: 0+60x70}
      - {series: 'weirmq_destination_paused{job="weirmq", instance="a", kind="queue", destination="parked"}', values: 1x70}
      - {series: 'weirmq_destination_oldest_age_seconds{job="weirmq", instance="a", kind="queue", destination="ActiveMQ.DLQ"}', values: 0+60x70}
      - {series: 'weirmq_destination_oldest_age_seconds{job="weirmq", instance="a", kind="topic", destination="news"}', values: 0+60x70}
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples: []
      - eval_time: 25m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WeirMQQueueStuck", destination="orders"}', value: 1}
          - {labels: '{alertname="WeirMQConsumerStuck", kind="queue", destination="orders"}', value: 1}
      - eval_time: 61m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WeirMQQueueStuck", destination="orders"}', value: 1}
          - {labels: '{alertname="WeirMQConsumerStuck", kind="queue", destination="orders"}', value: 1}
          - {labels: '{alertname="WeirMQQueueLeftPaused", destination="parked"}', value: 1}
    alert_rule_test:
      - eval_time: 25m
        alertname: WeirMQQueueStuck
        exp_alerts:
          - exp_labels: {job: weirmq, destination: orders, severity: warning}
            exp_annotations:
              summary: The oldest message of orders came 25m 0s ago.
              runbook: docs/troubleshooting.md#messages

  - name: dead letters, by their usual names
    interval: 1m
    input_series:
      - {series: 'weirmq_destination_waiting{job="weirmq", instance="a", kind="queue", destination="ActiveMQ.DLQ"}', values: 1x6}
      - {series: 'weirmq_destination_waiting{job="weirmq", instance="a", kind="queue", destination="DLQ.orders"}', values: 1x6}
      - {series: 'weirmq_destination_waiting{job="weirmq", instance="a", kind="queue", destination="lost+found"}', values: 1x6}
      - {series: 'weirmq_destination_waiting{job="weirmq", instance="a", kind="queue", destination="ActiveMQ.DLQ.Queue.empty"}', values: 0x6}
      - {series: 'weirmq_destination_waiting{job="weirmq", instance="a", kind="queue", destination="NODLQ"}', values: 1x6}
    promql_expr_test:
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WeirMQDeadLetters", destination="ActiveMQ.DLQ"}', value: 1}
          - {labels: '{alertname="WeirMQDeadLetters", destination="DLQ.orders"}', value: 1}
          - {labels: '{alertname="WeirMQDeadLetters", destination="lost+found"}', value: 1}

  - name: producers are held for a moment, and then for good
    interval: 1m
    input_series:
      - {series: 'weirmq_producers_blocked{job="weirmq", instance="a", limit="storeUsage"}', values: 0 3 0x7 3x10}
    promql_expr_test:
      - eval_time: 8m
        expr: *firing
        exp_samples: []
      - eval_time: 16m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WeirMQProducersBlocked", limit="storeUsage"}', value: 1}

  - name: a counter that starts again is no drop
    interval: 1m
    input_series:
      - {series: 'weirmq_shard_unrouted_total{job="weirmq", instance="a"}', values: 7x4 0x9 1x5}
    promql_expr_test:
      - eval_time: 12m
        expr: *firing
        exp_samples: []
      - eval_time: 16m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WeirMQMessagesUnrouted"}', value: 1}

  - name: durable subscriptions
    interval: 1m
    input_series:
      - {series: 'weirmq_subscription_active{job="weirmq", instance="a", client_id="c", subscription="slow", destination="ev.>"}', values: 1x70}
      - {series: 'weirmq_subscription_oldest_age_seconds{job="weirmq", instance="a", client_id="c", subscription="slow", destination="ev.>"}', values: 0+60x70}
      - {series: 'weirmq_subscription_active{job="weirmq", instance="a", client_id="c", subscription="gone", destination="ev.>"}', values: 0x70}
      - {series: 'weirmq_subscription_oldest_age_seconds{job="weirmq", instance="a", client_id="c", subscription="gone", destination="ev.>"}', values: 0+60x70}
      - {series: 'weirmq_subscription_offline_seconds{job="weirmq", instance="a", client_id="c", subscription="gone", destination="ev.>"}', values: 0+60x70}
      - {series: 'weirmq_subscription_waiting{job="weirmq", instance="a", client_id="c", subscription="gone", destination="ev.>"}', values: 5x70}
      - {series: 'weirmq_subscription_offline_seconds{job="weirmq", instance="a", client_id="c", subscription="empty", destination="ev.>"}', values: 0+60x70}
      - {series: 'weirmq_subscription_waiting{job="weirmq", instance="a", client_id="c", subscription="empty", destination="ev.>"}', values: 0x70}
      - {series: 'weirmq_subscription_dropped_total{job="weirmq", instance="a", client_id="c", subscription="gone", destination="ev.>", reason="deleted"}', values: 0+1x70}
      - {series: 'weirmq_subscription_dropped_total{job="weirmq", instance="a", client_id="c", subscription="gone", destination="ev.>", reason="expired"}', values: 0x64 1x5}
    promql_expr_test:
      - eval_time: 15m
        expr: *firing
        exp_samples: []
      - eval_time: 30m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WeirMQSubscriptionBehind", client_id="c", subscription="slow"}', value: 1}
      - eval_time: 68m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WeirMQSubscriptionBehind", client_id="c", subscription="slow"}', value: 1}
          - {labels: '{alertname="WeirMQSubscriptionAbandoned", client_id="c", subscription="gone"}', value: 1}
          - {labels: '{alertname="WeirMQSubscriptionDropping", client_id="c", subscription="gone", reason="expired"}', value: 1}

  - name: one instance cannot load its renewed certificate
    interval: 1m
    input_series:
      - {series: 'weirmq_certificate_expiry_time_seconds{job="weirmq", instance="a"}', values: 864000x10}
      - {series: 'weirmq_reload_failing{job="weirmq", instance="a", files="tls"}', values: 1x10}
      - {series: 'weirmq_certificate_expiry_time_seconds{job="weirmq", instance="b"}', values: 7776000x10}
      - {series: 'weirmq_reload_failing{job="weirmq", instance="b", files="tls"}', values: 1 0x9}
    promql_expr_test:
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WeirMQCertificateExpiring", instance="a"}', value: 1}
          - {labels: '{alertname="WeirMQReloadFailing", instance="a", files="tls"}', value: 1}

  - name: a few typing errors, and then a storm of clients
    interval: 1m
    input_series:
      - {series: 'weirmq_logins_failed_total{job="weirmq", instance="a"}', values: 0+1x10 20+10x5}
      - {series: 'weirmq_connections_refused_total{job="weirmq", instance="a", protocol="stomp"}', values: 0x10 1+1x5}
    promql_expr_test:
      - eval_time: 10m
        expr: *firing
        exp_samples: []
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="WeirMQLoginsFailing"}', value: 1}
          - {labels: '{alertname="WeirMQConnectionsRefused", instance="a", protocol="stomp"}', value: 1}
