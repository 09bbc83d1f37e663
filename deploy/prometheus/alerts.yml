# docs/troubleshooting.md says what to do about each. An idle, healthy service fires none, nor does a standby.
# Each instance serves that page at /alerts. Links use the address that Prometheus scrapes, or the
# external label oml_address. With no instance left, they lead to Prometheus's own list of alerts.
groups:
  - name: oml-availability
    rules:
      - alert: OmlAbsent
        expr: absent(up{job=~"oml.*"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus has no target in a job whose name starts with "oml".
          description: See its Targets page. Either discovery finds nothing, or the job has another name.
          runbook: >-
            {{ with query "oml_alive" }}http://{{ or $externalLabels.oml_address (. | first | label "instance") }}{{
            else }}{{ $externalURL }}{{ end }}/alerts#omlabsent

      - alert: OmlDown
        expr: up{job=~"oml.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."
          description: If it has exited, its last log line gives the cause. If it runs, check --listen.
          runbook: >-
            {{ with query "oml_alive" }}http://{{ or $externalLabels.oml_address (. | first | label "instance") }}{{
            else }}{{ $externalURL }}{{ end }}/alerts#omldown

      # Looking back keeps a job in view after service discovery has dropped its last target.
      - alert: OmlNoOwner
        expr: |
          group by (job) (last_over_time(up{job=~"oml.*"}[1h]))
          unless sum by (job) (oml_shards) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No instance of {{ $labels.job }} owns a shard, so nothing is learned.
          description: Ask each instance for /readyz. If none answers, read the end of their logs.
          runbook: >-
            {{ with query "oml_alive" }}http://{{ or $externalLabels.oml_address (. | first | label "instance") }}{{
            else }}{{ $externalURL }}{{ end }}/alerts#omlnoowner

      - alert: OmlRestarting
        expr: changes(process_start_time_seconds{job=~"oml.*"}[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has restarted {{ $value }} times in half an hour."
          runbook: http://{{ or $externalLabels.oml_address $labels.instance }}/alerts#omlrestarting

      - alert: OmlLoopStuck
        expr: oml_alive == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The loop of {{ $labels.instance }} has stopped turning.
          runbook: http://{{ or $externalLabels.oml_address $labels.instance }}/alerts#omlloopstuck

      - alert: OmlBrokerUnreachable
        expr: oml_broker_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot read from Kafka."
          runbook: http://{{ or $externalLabels.oml_address $labels.instance }}/alerts#omlbrokerunreachable

      - alert: OmlPartitionsOffline
        expr: oml_offline_partitions > 0 unless oml_broker_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot read {{ $value }} of its partitions."
          runbook: http://{{ or $externalLabels.oml_address $labels.instance }}/alerts#omlpartitionsoffline

      - alert: OmlNotReady
        expr: oml_ready == 0 unless oml_broker_up == 0 unless oml_alive == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not ready. Its /readyz says why."
          runbook: http://{{ or $externalLabels.oml_address $labels.instance }}/alerts#omlnotready

  - name: oml-stream
    rules:
      - alert: OmlStalled
        expr: |
          sum without (partition) (oml_lag) > 0
          and rate(oml_records_total[5m]) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is {{ $value | humanize }} offsets behind, and reads none."
          runbook: http://{{ or $externalLabels.oml_address $labels.instance }}/alerts#omlstalled

      - alert: OmlLagGrowing
        expr: job:oml_lag:sum > 10000 and job:oml_lag:sum > job:oml_lag:sum offset 5m
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} is {{ $value | humanize }} offsets behind, and losing ground."
          runbook: http://{{ or $externalLabels.oml_address (query "oml_alive" | first | label "instance") }}/alerts#omllaggrowing

      # The second line asks for 10 rejects in the window, so that one on a quiet topic is no alarm.
      - alert: OmlManyRejects
        expr: |
          job:oml_rejected:ratio_rate5m > 0.05
          and job:oml_rejected:rate5m * 300 >= 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} rejects {{ $value | humanizePercentage }} of its events."
          runbook: http://{{ or $externalLabels.oml_address (query "oml_alive" | first | label "instance") }}/alerts#omlmanyrejects

      # Gaps and damage are mostly met at a start, before the first scrape, where increase() is blind.
      - alert: OmlOffsetsSkipped
        expr: |
          oml_gap_offsets_total > 0
          unless oml_gap_offsets_total == oml_gap_offsets_total offset 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} passed over offsets that Kafka no longer held."
          runbook: http://{{ or $externalLabels.oml_address $labels.instance }}/alerts#omloffsetsskipped

      - alert: OmlUnmatchedClicks
        expr: oml_problem{problem="unmatched_clicks"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Most clicks that {{ $labels.instance }} reads find no page.
          runbook: http://{{ or $externalLabels.oml_address $labels.instance }}/alerts#omlunmatchedclicks

      - alert: OmlStaleVectors
        expr: oml_problem{problem="stale_vectors"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot keep its vectors up to date."
          runbook: http://{{ or $externalLabels.oml_address $labels.instance }}/alerts#omlstalevectors

  - name: oml-state
    rules:
      # The series exists only while something is unsaved. Keep 600 above --snapshot-every-seconds.
      - alert: OmlSnapshotStale
        expr: time() - oml_oldest_unsaved_timestamp_seconds > 600
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has had unsaved changes for {{ $value | humanizeDuration }}."
          runbook: http://{{ or $externalLabels.oml_address $labels.instance }}/alerts#omlsnapshotstale

      - alert: OmlSnapshotDamaged
        expr: |
          oml_damaged_snapshots_total > 0
          unless oml_damaged_snapshots_total == oml_damaged_snapshots_total offset 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} set a damaged snapshot aside and used an older one."
          runbook: http://{{ or $externalLabels.oml_address $labels.instance }}/alerts#omlsnapshotdamaged

  - name: oml-models
    rules:
      - alert: OmlModelRejecting
        expr: oml_model_problem{problem="rejecting"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Model {{ $labels.model | printf "%q" }} has many of its events rejected.
          page: &page http://{{ or $externalLabels.oml_address $labels.instance }}/?model={{ $labels.model | urlquery }}
          runbook: http://{{ or $externalLabels.oml_address $labels.instance }}/alerts#omlmodelrejecting

      - alert: OmlModelStuckFeature
        expr: oml_model_problem{problem="stuck_feature"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Model {{ $labels.model | printf "%q" }} has a feature that stopped varying.
          page: *page
          runbook: http://{{ or $externalLabels.oml_address $labels.instance }}/alerts#omlmodelstuckfeature

      - alert: OmlModelShiftedFeature
        expr: oml_model_problem{problem="shifted_feature"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Model {{ $labels.model | printf "%q" }} has a feature that left its usual range.
          page: *page
          runbook: http://{{ or $externalLabels.oml_address $labels.instance }}/alerts#omlmodelshiftedfeature

      - alert: OmlModelNoClicks
        expr: oml_model_problem{problem="no_clicks"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Model {{ $labels.model | printf "%q" }} gets pages, and almost no clicks.
          page: *page
          runbook: http://{{ or $externalLabels.oml_address $labels.instance }}/alerts#omlmodelnoclicks

      - alert: OmlModelFirstClicksOnly
        expr: oml_model_problem{problem="first_clicks_only"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Model {{ $labels.model | printf "%q" }} gets clicks on the first result only.
          page: *page
          runbook: http://{{ or $externalLabels.oml_address $labels.instance }}/alerts#omlmodelfirstclicksonly

      - alert: OmlModelDegraded
        expr: oml_model_problem{problem="degraded"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Model {{ $labels.model | printf "%q" }} has an error well above its usual level.
          page: *page
          runbook: http://{{ or $externalLabels.oml_address $labels.instance }}/alerts#omlmodeldegraded

      - alert: OmlModelSilent
        expr: oml_model_problem{problem="silent"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Model {{ $labels.model | printf "%q" }} has had no event for far longer than usual.
          page: *page
          runbook: http://{{ or $externalLabels.oml_address $labels.instance }}/alerts#omlmodelsilent

  - name: oml-learning
    rules:
      # Not rate(oml_loss_total): one outlier can make that total too large to move again.
      - alert: OmlWorseThanBaseline
        expr: |
          oml_recent_loss_ratio > 1.25
          and oml_lifetime_events > 5000
          and rate(oml_events_total[15m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: >-
            Model {{ $labels.model | printf "%q" }} has {{ $value | printf "%.3g" }} times
            the loss of scaled Euclidean distance.
          runbook: http://{{ or $externalLabels.oml_address $labels.instance }}/alerts#omlworsethanbaseline

      - alert: OmlIllConditioned
        expr: oml_condition_number > 1e12
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            The matrix of model {{ $labels.model | printf "%q" }} has a condition number of
            {{ $value | printf "%.2g" }}.
          runbook: http://{{ or $externalLabels.oml_address $labels.instance }}/alerts#omlillconditioned

      - alert: OmlRefitsFailing
        expr: oml_consecutive_refit_failures >= 3
        labels: {severity: warning}
        annotations:
          summary: The last {{ $value }} refits on {{ $labels.instance }} failed.
          runbook: http://{{ or $externalLabels.oml_address $labels.instance }}/alerts#omlrefitsfailing
