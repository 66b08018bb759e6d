# Prometheus alert rules for package telemetry and lra-coordinator. docs/runbook.md has an entry for each.
# Write every duration in whole minutes, which is the form that "make alerts" shortens.
groups:
  - name: cqlguard
    rules:
      # A node that restarts is back well within ten minutes.
      - alert: CqlguardHostDown
        expr: |
          count by (job, cqlguard_dc, cqlguard_host) (cqlguard_host_state{cqlguard_state="up"} == 0)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value }} processes of {{ $labels.job }} cannot rely on {{ $labels.cqlguard_host }} in {{ $labels.cqlguard_dc }}'
          runbook_url: https://github.com/cqlguard/cqlguard/blob/main/docs/runbook.md#cqlguardhostdown

      # The session rides out a blip by itself.
      - alert: CqlguardNoQuorum
        expr: |
          count by (job, cqlguard_dc) (cqlguard_dc_available == 0 and cqlguard_dc_active == 1)
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: '{{ $value }} processes of {{ $labels.job }} have no quorum in {{ $labels.cqlguard_dc }}, where their calls go'
          runbook_url: https://github.com/cqlguard/cqlguard/blob/main/docs/runbook.md#cqlguardnoquorum

      # No call goes there, so this can wait as long as one node can.
      - alert: CqlguardStandbyUnavailable
        expr: |
          count by (job, cqlguard_dc) (cqlguard_dc_available == 0 and cqlguard_dc_active == 0)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value }} processes of {{ $labels.job }} could not move to {{ $labels.cqlguard_dc }}'
          runbook_url: https://github.com/cqlguard/cqlguard/blob/main/docs/runbook.md#cqlguardstandbyunavailable

      # After a blip, the session returns in about a minute.
      - alert: CqlguardFailedOver
        expr: |
          count by (job) (cqlguard_dc_failed_over == 1)
        for: 3m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value }} processes of {{ $labels.job }} have left their local datacenter'
          runbook_url: https://github.com/cqlguard/cqlguard/blob/main/docs/runbook.md#cqlguardfailedover

      # Only the cluster's failures count. The wait outlasts the window, so one burst does not fire.
      - alert: CqlguardCallsFailing
        expr: |
          sum by (job) (increase(db_client_operation_duration_seconds_count{db_system_name="cassandra", error_type=~"no_host_available|timeout|outcome_unknown|authentication"}[2m])) >= 5
          > 0.05 * sum by (job) (increase(db_client_operation_duration_seconds_count{db_system_name="cassandra"}[2m]))
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: 'Cassandra fails over 5% of the calls of {{ $labels.job }}'
          runbook_url: https://github.com/cqlguard/cqlguard/blob/main/docs/runbook.md#cqlguardcallsfailing

      # Bad input fails a small share of a statement's runs. Each process is judged alone, so that a canary shows.
      - alert: CqlguardStatementFailing
        expr: |
          sum by (job, cqlguard_table, db_query_text, error_type) (
            increase(cqlguard_statement_failures_total{error_type=~"invalid_query|_OTHER"}[2m]) >= 3
            unless on (job, instance, db_query_text) (
              sum by (job, instance, db_query_text) (increase(cqlguard_statement_served_total[2m]))
              > 2 * sum by (job, instance, db_query_text) (increase(cqlguard_statement_failures_total{error_type=~"invalid_query|_OTHER"}[2m]))
            )
          )
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.job }} keeps failing with {{ $labels.error_type }} on: {{ $labels.db_query_text }}'
          runbook_url: https://github.com/cqlguard/cqlguard/blob/main/docs/runbook.md#cqlguardstatementfailing

      # Background work is meant to yield. It is in cqlguard_calls_shed_total, but not in this metric.
      - alert: CqlguardShedding
        expr: |
          sum by (job) (increase(cqlguard_statement_failures_total{error_type="too_many_calls"}[2m])) >= 5
          > 0.01 * sum by (job) (increase(db_client_operation_duration_seconds_count{db_system_name="cassandra"}[2m]))
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.job }} sheds over 1% of its calls'
          runbook_url: https://github.com/cqlguard/cqlguard/blob/main/docs/runbook.md#cqlguardshedding

      # The wait outlasts the window, so a single scan by hand does not fire.
      - alert: CqlguardTombstones
        expr: |
          sum by (job, cqlguard_table, db_query_text) (
            increase(cqlguard_statement_tombstone_warnings_total[5m])
            or increase(cqlguard_statement_failures_total{error_type="tombstones"}[5m])
          ) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.job }} reads too many tombstones in {{ $labels.cqlguard_table }} with: {{ $labels.db_query_text }}'
          runbook_url: https://github.com/cqlguard/cqlguard/blob/main/docs/runbook.md#cqlguardtombstones

      # A process that drains or is degraded is left out, and one that starts is ready in seconds.
      - alert: CqlguardProcessUnhealthy
        expr: |
          sum by (job, instance) (cqlguard_health_state{cqlguard_state=~"unhealthy|starting"}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.instance }} of {{ $labels.job }} is not ready'
          runbook_url: https://github.com/cqlguard/cqlguard/blob/main/docs/runbook.md#cqlguardprocessunhealthy

      # A denial is the limiter at work. Denials are not in the share either, or an attack would hide a fault.
      - alert: CqlguardLimiterFailing
        expr: |
          sum by (job, cqlguard_limiter) (increase(cqlguard_limiter_decisions_total{cqlguard_outcome="error"}[2m])) >= 3
          > 0.05 * sum by (job, cqlguard_limiter) (increase(cqlguard_limiter_decisions_total{cqlguard_outcome!="denied"}[2m]))
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: 'The limiter "{{ $labels.cqlguard_limiter }}" of {{ $labels.job }} cannot count attempts'
          runbook_url: https://github.com/cqlguard/cqlguard/blob/main/docs/runbook.md#cqlguardlimiterfailing

  # These go by the /metrics of lra-coordinator. Each action is counted by the one member that serves it.
  - name: cqlguard-sagas
    rules:
      # A failed action stays until an operator deals with it. Looking back bridges a takeover.
      - alert: CqlguardSagaFailed
        expr: |
          sum by (job, group) (max_over_time(cqlguard_lra_actions{status=~"FailedTo.*"}[2m])) > 0
        labels:
          severity: warning
        annotations:
          summary: 'Actions of the group {{ $labels.group }} have failed, and wait for an operator'
          runbook_url: https://github.com/cqlguard/cqlguard/blob/main/docs/runbook.md#cqlguardsagafailed

      # A participant that restarts is back well within ten minutes. Raise this if yours answer 202 for longer.
      - alert: CqlguardSagaStuck
        expr: |
          max by (job, group) (max_over_time(cqlguard_lra_oldest_stuck_age_seconds[2m])) > 600
        labels:
          severity: warning
        annotations:
          summary: 'An action of the group {{ $labels.group }} has been stuck for {{ $value | humanizeDuration }}'
          runbook_url: https://github.com/cqlguard/cqlguard/blob/main/docs/runbook.md#cqlguardsagastuck

      # A takeover leaves shards unserved for a few seconds. A group with no member left counts as serving none, for an hour.
      - alert: CqlguardSagaShardsUnserved
        expr: |
          (sum by (job, group) (cqlguard_lra_shards) or 0 * sum by (job, group) (max_over_time(cqlguard_lra_shards[60m]))) < 16
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: 'The group {{ $labels.group }} serves {{ $value }} of its 16 shards'
          runbook_url: https://github.com/cqlguard/cqlguard/blob/main/docs/runbook.md#cqlguardsagashardsunserved

      - alert: CqlguardSagaMemberUnreachable
        expr: |
          cqlguard_lra_unreachable == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'The peers of {{ $labels.instance }} cannot reach it, so it serves no shard'
          runbook_url: https://github.com/cqlguard/cqlguard/blob/main/docs/runbook.md#cqlguardsagamemberunreachable
