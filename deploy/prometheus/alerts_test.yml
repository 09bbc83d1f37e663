# promtool test rules deploy/prometheus/alerts_test.yml
# Each check names everything that fires at that time, so no alert can fire unnoticed.
rule_files: [rules.yml, alerts.yml]
evaluation_interval: 1m

tests:
  - name: "An idle owner and its standby fire nothing, even with a poor last loss"
    interval: 1m
    input_series:
      - {series: 'up{job="oml",instance="a"}', values: 1x180}
      - {series: 'oml_shards{job="oml",instance="a"}', values: 1x180}
      - {series: 'oml_alive{job="oml",instance="a"}', values: 1x180}
      - {series: 'oml_ready{job="oml",instance="a"}', values: 1x180}
      - {series: 'oml_broker_up{job="oml",instance="a"}', values: 1x180}
      - {series: 'oml_lag{job="oml",instance="a",partition="0"}', values: 0x180}
      - {series: 'oml_records_total{job="oml",instance="a"}', values: 9000x180}
      - {series: 'oml_rejected_total{job="oml",instance="a",reason="malformed"}', values: 3000x180}
      - {series: 'oml_events_total{job="oml",instance="a",model="m"}', values: 6000x180}
      - {series: 'oml_lifetime_events{job="oml",instance="a",model="m"}', values: 6000x180}
      - {series: 'oml_recent_loss_ratio{job="oml",instance="a",model="m"}', values: 2x180}
      - {series: 'up{job="oml",instance="b"}', values: 1x180}
      - {series: 'oml_shards{job="oml",instance="b"}', values: 0x180}
      - {series: 'oml_ready{job="oml",instance="b"}', values: 1x180}
      - {series: 'oml_records_total{job="oml",instance="b"}', values: 0x180}
    promql_expr_test:
      - eval_time: 10m
        expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []
      - {eval_time: 45m, expr: *firing, exp_samples: []}
      - {eval_time: 180m, expr: *firing, exp_samples: []}

  - name: "OmlAbsent: no job has the name"
    interval: 1m
    input_series:
      - {series: 'up{job="other",instance="a"}', values: 1x10}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - eval_time: 6m
        expr: *firing
        exp_samples: [{labels: '{alertname="OmlAbsent"}', value: 1}]

  - name: "OmlDown: a restart passes, a dead standby does not"
    interval: 1m
    input_series:
      - {series: 'up{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_shards{job="oml",instance="a"}', values: 1x60}
      - {series: 'up{job="oml",instance="b"}', values: 1 0 1 1 0x10}
    promql_expr_test:
      - {eval_time: 2m, expr: *firing, exp_samples: []}
      - {eval_time: 5m, expr: *firing, exp_samples: []}
      - eval_time: 7m
        expr: *firing
        exp_samples: [{labels: '{alertname="OmlDown"}', value: 1}]

  - name: "OmlNoOwner: a handover passes, a group of standbys does not"
    interval: 1m
    input_series:
      - {series: 'up{job="oml",instance="a"}', values: 1x20}
      - {series: 'up{job="oml",instance="b"}', values: 1x20}
      - {series: 'oml_shards{job="oml",instance="a"}', values: 1 0x20}
      - {series: 'oml_shards{job="oml",instance="b"}', values: 0 0 1x5 0x12}
    promql_expr_test:
      - {eval_time: 7m, expr: *firing, exp_samples: []}
      - eval_time: 14m
        expr: *firing
        exp_samples: [{labels: '{alertname="OmlNoOwner"}', value: 1}]

  - name: "OmlNoOwner: one of two jobs loses its last target"
    interval: 1m
    input_series:
      - {series: 'up{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_shards{job="oml",instance="a"}', values: 1x60}
      - {series: 'up{job="oml-b",instance="b"}', values: 1x5 stale}
      - {series: 'oml_shards{job="oml-b",instance="b"}', values: 1x5 stale}
    promql_expr_test:
      - {eval_time: 8m, expr: *firing, exp_samples: []}
      - eval_time: 12m
        expr: *firing
        exp_samples: [{labels: '{alertname="OmlNoOwner"}', value: 1}]

  - name: "OmlRestarting: the third restart"
    interval: 1m
    input_series:
      - {series: 'up{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_shards{job="oml",instance="a"}', values: 1x60}
      - {series: 'process_start_time_seconds{job="oml",instance="a"}', values: 0x4 300x4 600x4 900x45}
    promql_expr_test:
      - {eval_time: 12m, expr: *firing, exp_samples: []}
      - eval_time: 16m
        expr: *firing
        exp_samples: [{labels: '{alertname="OmlRestarting"}', value: 1}]
      - {eval_time: 50m, expr: *firing, exp_samples: []}

  - name: "OmlLoopStuck: and not OmlNotReady as well"
    interval: 1m
    input_series:
      - {series: 'up{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_shards{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_alive{job="oml",instance="a"}', values: 1x4 0x20}
      - {series: 'oml_ready{job="oml",instance="a"}', values: 1x4 0x20}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - eval_time: 15m
        expr: *firing
        exp_samples: [{labels: '{alertname="OmlLoopStuck"}', value: 1}]

  - name: "OmlBrokerUnreachable: a broker restart passes, an outage does not"
    interval: 1m
    input_series:
      - {series: 'up{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_shards{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_broker_up{job="oml",instance="a"}', values: 1 0 0 1 0x20}
      - {series: 'oml_ready{job="oml",instance="a"}', values: 1 0 0 1 0x20}
    promql_expr_test:
      - {eval_time: 7m, expr: *firing, exp_samples: []}
      - eval_time: 10m
        expr: *firing
        exp_samples: [{labels: '{alertname="OmlBrokerUnreachable"}', value: 1}]

  - name: "OmlPartitionsOffline: an election passes, a lost leader does not"
    interval: 1m
    input_series:
      - {series: 'up{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_shards{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_broker_up{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_offline_partitions{job="oml",instance="a"}', values: 0 1 1 0 2x20}
    promql_expr_test:
      - {eval_time: 7m, expr: *firing, exp_samples: []}
      - eval_time: 10m
        expr: *firing
        exp_samples: [{labels: '{alertname="OmlPartitionsOffline"}', value: 1}]

  - name: "OmlNotReady: with the broker up"
    interval: 1m
    input_series:
      - {series: 'up{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_shards{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_broker_up{job="oml",instance="a"}', values: 1x20}
      - {series: 'oml_ready{job="oml",instance="a"}', values: 0 1 0x20}
    promql_expr_test:
      - {eval_time: 5m, expr: *firing, exp_samples: []}
      - eval_time: 8m
        expr: *firing
        exp_samples: [{labels: '{alertname="OmlNotReady"}', value: 1}]

  - name: "OmlStalled: records wait and none is read, until reading resumes"
    interval: 1m
    input_series:
      - {series: 'up{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_shards{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_lag{job="oml",instance="a",partition="0"}', values: 0x40}
      - {series: 'oml_lag{job="oml",instance="a",partition="1"}', values: 50x40}
      - {series: 'oml_records_total{job="oml",instance="a"}', values: 0+100x10 1000x14 1100+100x10}
    promql_expr_test:
      - {eval_time: 15m, expr: *firing, exp_samples: []}
      - eval_time: 22m
        expr: *firing
        exp_samples: [{labels: '{alertname="OmlStalled"}', value: 1}]
      - {eval_time: 28m, expr: *firing, exp_samples: []}

  - name: "OmlStalled: not when a record arrives after a long quiet"
    interval: 1m
    input_series:
      - {series: 'up{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_shards{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_lag{job="oml",instance="a",partition="0"}', values: 0x30 1 0x10}
      - {series: 'oml_records_total{job="oml",instance="a"}', values: 5x31 6x10}
    promql_expr_test:
      - {eval_time: 31m, expr: *firing, exp_samples: []}
      - {eval_time: 38m, expr: *firing, exp_samples: []}

  - name: "OmlLagGrowing: while it grows, and not while it shrinks"
    interval: 1m
    input_series:
      - {series: 'up{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_shards{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_lag{job="oml",instance="a",partition="0"}', values: 0+5000x30 149000-1000x30}
      - {series: 'oml_records_total{job="oml",instance="a"}', values: 0+100x60}
    promql_expr_test:
      - {eval_time: 15m, expr: *firing, exp_samples: []}
      - eval_time: 25m
        expr: *firing
        exp_samples: [{labels: '{alertname="OmlLagGrowing"}', value: 1}]
      - {eval_time: 55m, expr: *firing, exp_samples: []}

  - name: "OmlLagGrowing: not for a small lag"
    interval: 1m
    input_series:
      - {series: 'up{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_shards{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_lag{job="oml",instance="a",partition="0"}', values: 0+100x60}
      - {series: 'oml_records_total{job="oml",instance="a"}', values: 0+100x60}
    promql_expr_test:
      - {eval_time: 55m, expr: *firing, exp_samples: []}

  - name: "OmlManyRejects: a tenth, and not a hundredth"
    interval: 1m
    input_series:
      - {series: 'up{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_shards{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_records_total{job="oml",instance="a"}', values: 0+1000x60}
      - {series: 'oml_events_total{job="oml",instance="a",model="m"}', values: 0+900x60}
      - {series: 'oml_rejected_total{job="oml",instance="a",reason="malformed"}', values: 0+9x20 280+100x30}
    promql_expr_test:
      - {eval_time: 20m, expr: *firing, exp_samples: []}
      - eval_time: 40m
        expr: *firing
        exp_samples: [{labels: '{alertname="OmlManyRejects"}', value: 1}]

  - name: "OmlManyRejects: everything, so that there is no model"
    interval: 1m
    input_series:
      - {series: 'up{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_shards{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_records_total{job="oml",instance="a"}', values: 0+100x60}
      - {series: 'oml_rejected_total{job="oml",instance="a",reason="wrong_length"}', values: 0+100x60}
    promql_expr_test:
      - {eval_time: 5m, expr: *firing, exp_samples: []}
      - eval_time: 15m
        expr: *firing
        exp_samples: [{labels: '{alertname="OmlManyRejects"}', value: 1}]

  - name: "OmlManyRejects: not for a trickle"
    interval: 1m
    input_series:
      - {series: 'up{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_shards{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_records_total{job="oml",instance="a"}', values: 0+1x60}
      - {series: 'oml_rejected_total{job="oml",instance="a",reason="malformed"}', values: 0+1x60}
    promql_expr_test:
      - {eval_time: 40m, expr: *firing, exp_samples: []}

  - name: "OmlOffsetsSkipped: for an hour"
    interval: 1m
    input_series:
      - {series: 'up{job="oml",instance="a"}', values: 1x90}
      - {series: 'oml_shards{job="oml",instance="a"}', values: 1x90}
      - {series: 'oml_gap_offsets_total{job="oml",instance="a"}', values: 0x9 500x80}
    promql_expr_test:
      - {eval_time: 5m, expr: *firing, exp_samples: []}
      - eval_time: 11m
        expr: *firing
        exp_samples: [{labels: '{alertname="OmlOffsetsSkipped"}', value: 1}]
      - {eval_time: 75m, expr: *firing, exp_samples: []}

  - name: "OmlSnapshotStale: ten minutes unsaved, until a snapshot succeeds"
    interval: 1m
    input_series:
      - {series: 'up{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_shards{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_oldest_unsaved_timestamp_seconds{job="oml",instance="a"}', values: 0+60x15 900x15 stale}
    promql_expr_test:
      - {eval_time: 24m, expr: *firing, exp_samples: []}
      - eval_time: 28m
        expr: *firing
        exp_samples: [{labels: '{alertname="OmlSnapshotStale"}', value: 1}]
      - {eval_time: 33m, expr: *firing, exp_samples: []}

  - name: "OmlSnapshotDamaged: met before the first scrape"
    interval: 1m
    input_series:
      - {series: 'up{job="oml",instance="a"}', values: 1x90}
      - {series: 'oml_shards{job="oml",instance="a"}', values: 1x90}
      - {series: 'oml_damaged_snapshots_total{job="oml",instance="a"}', values: 1x90}
    promql_expr_test:
      - eval_time: 1m
        expr: *firing
        exp_samples: [{labels: '{alertname="OmlSnapshotDamaged"}', value: 1}]
      - {eval_time: 65m, expr: *firing, exp_samples: []}

  - name: "OmlWorseThanBaseline: a drift passes, a lasting loss does not"
    interval: 1m
    input_series:
      - {series: 'up{job="oml",instance="a"}', values: 1x90}
      - {series: 'oml_shards{job="oml",instance="a"}', values: 1x90}
      - {series: 'oml_events_total{job="oml",instance="a",model="m"}', values: 0+1000x90}
      - {series: 'oml_lifetime_events{job="oml",instance="a",model="m"}', values: 9000+1000x90}
      - {series: 'oml_recent_loss_ratio{job="oml",instance="a",model="m"}', values: 3x10 0.2x9 2x39 0.2x20}
    promql_expr_test:
      - {eval_time: 35m, expr: *firing, exp_samples: []}
      - eval_time: 55m
        expr: *firing
        exp_samples: [{labels: '{alertname="OmlWorseThanBaseline"}', value: 1}]
      - {eval_time: 65m, expr: *firing, exp_samples: []}

  - name: "OmlWorseThanBaseline: not for a young model, nor for the totals after an outlier"
    interval: 1m
    input_series:
      - {series: 'up{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_shards{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_events_total{job="oml",instance="a",model="young"}', values: 0+10x60}
      - {series: 'oml_lifetime_events{job="oml",instance="a",model="young"}', values: 0+10x60}
      - {series: 'oml_recent_loss_ratio{job="oml",instance="a",model="young"}', values: 2x60}
      - {series: 'oml_events_total{job="oml",instance="a",model="m"}', values: 0+1000x60}
      - {series: 'oml_lifetime_events{job="oml",instance="a",model="m"}', values: 9000+1000x60}
      - {series: 'oml_recent_loss_ratio{job="oml",instance="a",model="m"}', values: 0.2x60}
      - {series: 'oml_loss_total{job="oml",instance="a",model="m"}', values: 5 2e60x60}
      - {series: 'oml_baseline_loss_total{job="oml",instance="a",model="m"}', values: 9 1e60x60}
    promql_expr_test:
      - {eval_time: 55m, expr: *firing, exp_samples: []}

  - name: "OmlIllConditioned: above the threshold only"
    interval: 1m
    input_series:
      - {series: 'up{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_shards{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_condition_number{job="oml",instance="a",model="m"}', values: 1e9x19 1e14x30}
    promql_expr_test:
      - {eval_time: 30m, expr: *firing, exp_samples: []}
      - eval_time: 40m
        expr: *firing
        exp_samples: [{labels: '{alertname="OmlIllConditioned"}', value: 1}]

  - name: "OmlRefitsFailing: three in a row, until one reaches a verdict"
    interval: 1m
    input_series:
      - {series: 'up{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_shards{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_consecutive_refit_failures{job="oml",instance="a"}', values: 0 1 0 1 2 3 4 0}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - eval_time: 5m
        expr: *firing
        exp_samples: [{labels: '{alertname="OmlRefitsFailing"}', value: 1}]
      - {eval_time: 7m, expr: *firing, exp_samples: []}

  - name: "OmlModelRejecting: not for a passing problem, and only while it lasts"
    interval: 1m
    input_series:
      - {series: 'up{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_shards{job="oml",instance="a"}', values: 1x60}
      - series: 'oml_model_problem{job="oml",instance="a",model="a&b",problem="rejecting"}'
        values: 1 1 1 stale _ 1x9 stale
    promql_expr_test:
      - {eval_time: 8m, expr: *firing, exp_samples: []}
      - eval_time: 11m
        expr: *firing
        exp_samples: [{labels: '{alertname="OmlModelRejecting"}', value: 1}]
      - {eval_time: 16m, expr: *firing, exp_samples: []}

  - name: "OmlModelStuckFeature: not for a passing problem, and only while it lasts"
    interval: 1m
    input_series:
      - {series: 'up{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_shards{job="oml",instance="a"}', values: 1x60}
      - series: 'oml_model_problem{job="oml",instance="a",model="a&b",problem="stuck_feature"}'
        values: 1 1 1 stale _ 1x9 stale
    promql_expr_test:
      - {eval_time: 8m, expr: *firing, exp_samples: []}
      - eval_time: 11m
        expr: *firing
        exp_samples: [{labels: '{alertname="OmlModelStuckFeature"}', value: 1}]
      - {eval_time: 16m, expr: *firing, exp_samples: []}

  - name: "OmlModelShiftedFeature: not for a passing problem, and only while it lasts"
    interval: 1m
    input_series:
      - {series: 'up{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_shards{job="oml",instance="a"}', values: 1x60}
      - series: 'oml_model_problem{job="oml",instance="a",model="a&b",problem="shifted_feature"}'
        values: 1 1 1 stale _ 1x9 stale
    promql_expr_test:
      - {eval_time: 8m, expr: *firing, exp_samples: []}
      - eval_time: 11m
        expr: *firing
        exp_samples: [{labels: '{alertname="OmlModelShiftedFeature"}', value: 1}]
      - {eval_time: 16m, expr: *firing, exp_samples: []}

  - name: "OmlModelNoClicks: not for a passing problem, and only while it lasts"
    interval: 1m
    input_series:
      - {series: 'up{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_shards{job="oml",instance="a"}', values: 1x60}
      - series: 'oml_model_problem{job="oml",instance="a",model="a&b",problem="no_clicks"}'
        values: 1 1 1 stale _ 1x9 stale
    promql_expr_test:
      - {eval_time: 8m, expr: *firing, exp_samples: []}
      - eval_time: 11m
        expr: *firing
        exp_samples: [{labels: '{alertname="OmlModelNoClicks"}', value: 1}]
      - {eval_time: 16m, expr: *firing, exp_samples: []}

  - name: "OmlModelFirstClicksOnly: not for a passing problem, and only while it lasts"
    interval: 1m
    input_series:
      - {series: 'up{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_shards{job="oml",instance="a"}', values: 1x60}
      - series: 'oml_model_problem{job="oml",instance="a",model="a&b",problem="first_clicks_only"}'
        values: 1 1 1 stale _ 1x9 stale
    promql_expr_test:
      - {eval_time: 8m, expr: *firing, exp_samples: []}
      - eval_time: 11m
        expr: *firing
        exp_samples: [{labels: '{alertname="OmlModelFirstClicksOnly"}', value: 1}]
      - {eval_time: 16m, expr: *firing, exp_samples: []}

  - name: "OmlUnmatchedClicks: not for a passing problem, and only while it lasts"
    interval: 1m
    input_series:
      - {series: 'up{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_shards{job="oml",instance="a"}', values: 1x60}
      - series: 'oml_problem{job="oml",instance="a",problem="unmatched_clicks"}'
        values: 1 1 1 0 0 1x9 0x9
    promql_expr_test:
      - {eval_time: 8m, expr: *firing, exp_samples: []}
      - eval_time: 11m
        expr: *firing
        exp_samples: [{labels: '{alertname="OmlUnmatchedClicks"}', value: 1}]
      - {eval_time: 16m, expr: *firing, exp_samples: []}

  - name: "OmlStaleVectors: not for a passing problem, and only while it lasts"
    interval: 1m
    input_series:
      - {series: 'up{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_shards{job="oml",instance="a"}', values: 1x60}
      - series: 'oml_problem{job="oml",instance="a",problem="stale_vectors"}'
        values: 1 1 1 0 0 1x9 0x9
    promql_expr_test:
      - {eval_time: 8m, expr: *firing, exp_samples: []}
      - eval_time: 11m
        expr: *firing
        exp_samples: [{labels: '{alertname="OmlStaleVectors"}', value: 1}]
      - {eval_time: 16m, expr: *firing, exp_samples: []}

  - name: "OmlModelDegraded: not for a passing problem, and only while it lasts"
    interval: 1m
    input_series:
      - {series: 'up{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_shards{job="oml",instance="a"}', values: 1x60}
      - series: 'oml_model_problem{job="oml",instance="a",model="a&b",problem="degraded"}'
        values: 1 1 1 stale _ 1x9 stale
    promql_expr_test:
      - {eval_time: 8m, expr: *firing, exp_samples: []}
      - eval_time: 11m
        expr: *firing
        exp_samples: [{labels: '{alertname="OmlModelDegraded"}', value: 1}]
      - {eval_time: 16m, expr: *firing, exp_samples: []}

  - name: "OmlModelSilent: not for a passing problem, and only while it lasts"
    interval: 1m
    input_series:
      - {series: 'up{job="oml",instance="a"}', values: 1x60}
      - {series: 'oml_shards{job="oml",instance="a"}', values: 1x60}
      - series: 'oml_model_problem{job="oml",instance="a",model="a&b",problem="silent"}'
        values: 1 1 1 stale _ 1x9 stale
    promql_expr_test:
      - {eval_time: 8m, expr: *firing, exp_samples: []}
      - eval_time: 11m
        expr: *firing
        exp_samples: [{labels: '{alertname="OmlModelSilent"}', value: 1}]
      - {eval_time: 16m, expr: *firing, exp_samples: []}

  - name: "Links lead to the address that a browser reaches, and name the model"
    interval: 1m
    external_labels: {oml_address: "oml.example:80"}
    input_series:
      - {series: 'oml_model_problem{instance="a",model="a&b",problem="silent"}', values: 1x9}
    alert_rule_test:
      - eval_time: 6m
        alertname: OmlModelSilent
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, model: a&b, problem: silent}
            exp_annotations:
              summary: Model "a&b" has had no event for far longer than usual.
              page: http://oml.example:80/?model=a%26b
              runbook: http://oml.example:80/alerts#omlmodelsilent

  - name: "The link for a dead instance leads to a living one, and then to Prometheus"
    interval: 1m
    external_url: http://prometheus:9090
    input_series:
      - {series: 'up{job="oml",instance="a"}', values: 0x9}
      - {series: 'oml_alive{job="oml",instance="b:9464"}', values: 1x4 stale}
    alert_rule_test:
      - eval_time: 3m
        alertname: OmlDown
        exp_alerts:
          - exp_labels: {severity: warning, job: oml, instance: a}
            exp_annotations:
              summary: a does not answer scrapes.
              description: If it has exited, its last log line gives the cause. If it runs, check --listen.
              runbook: http://b:9464/alerts#omldown
      - eval_time: 7m
        alertname: OmlDown
        exp_alerts:
          - exp_labels: {severity: warning, job: oml, instance: a}
            exp_annotations:
              summary: a does not answer scrapes.
              description: If it has exited, its last log line gives the cause. If it runs, check --listen.
              runbook: http://prometheus:9090/alerts#omldown
