# For "promtool test rules", which "make alerts" runs. Series have a sample each minute.
# A fault fires its own alert alone, and no sooner than it should. What only looks like one never fires.
rule_files: [../alerts.yml]
evaluation_interval: 1m
tests:
  - name: a node stays down
    interval: 1m
    input_series:
      - {series: 'cqlguard_host_state{job="app", instance="a", cqlguard_host="h", cqlguard_state="up"}', values: 0x30}
    promql_expr_test:
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 9m}
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 10m, exp_samples: [{labels: '{alertname="CqlguardHostDown"}', value: 1}]}

  - name: a node takes eight minutes to restart
    interval: 1m
    input_series:
      - {series: 'cqlguard_host_state{job="app", instance="a", cqlguard_host="h", cqlguard_state="up"}', values: 1 0x7 1x20}
    promql_expr_test:
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 30m}

  - name: the active datacenter has no quorum
    interval: 1m
    input_series:
      - {series: 'cqlguard_dc_available{job="app", instance="a", cqlguard_dc="ORD"}', values: 0x30}
      - {series: 'cqlguard_dc_active{job="app", instance="a", cqlguard_dc="ORD"}', values: 1x30}
    promql_expr_test:
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 0m}
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 1m, exp_samples: [{labels: '{alertname="CqlguardNoQuorum"}', value: 1}]}

  - name: a quorum is lost for one scrape
    interval: 1m
    input_series:
      - {series: 'cqlguard_dc_available{job="app", instance="a", cqlguard_dc="ORD"}', values: 1 0 1x28}
      - {series: 'cqlguard_dc_active{job="app", instance="a", cqlguard_dc="ORD"}', values: 1x30}
    promql_expr_test:
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 30m}

  - name: a standby has no quorum
    interval: 1m
    input_series:
      - {series: 'cqlguard_dc_available{job="app", instance="a", cqlguard_dc="ORD"}', values: 0x30}
      - {series: 'cqlguard_dc_active{job="app", instance="a", cqlguard_dc="ORD"}', values: 0x30}
    promql_expr_test:
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 9m}
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 10m, exp_samples: [{labels: '{alertname="CqlguardStandbyUnavailable"}', value: 1}]}

  - name: a failover lasts
    interval: 1m
    input_series:
      - {series: 'cqlguard_dc_failed_over{job="app", instance="a"}', values: 1x30}
    promql_expr_test:
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 2m}
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 3m, exp_samples: [{labels: '{alertname="CqlguardFailedOver"}', value: 1}]}

  - name: a failover returns by itself
    interval: 1m
    input_series:
      - {series: 'cqlguard_dc_failed_over{job="app", instance="a"}', values: 0 1 1 0x27}
    promql_expr_test:
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 30m}

  - name: a tenth of the calls time out
    interval: 1m
    input_series:
      - {series: 'db_client_operation_duration_seconds_count{job="app", instance="a", db_system_name="cassandra"}', values: 0+1000x30}
      - {series: 'db_client_operation_duration_seconds_count{job="app", instance="a", db_system_name="cassandra", error_type="timeout"}', values: 0+100x30}
    promql_expr_test:
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 3m}
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 4m, exp_samples: [{labels: '{alertname="CqlguardCallsFailing"}', value: 1}]}

  - name: one burst of timeouts
    interval: 1m
    input_series:
      - {series: 'db_client_operation_duration_seconds_count{job="app", instance="a", db_system_name="cassandra"}', values: 0+1000x30}
      - {series: 'db_client_operation_duration_seconds_count{job="app", instance="a", db_system_name="cassandra", error_type="timeout"}', values: 0 0 900x28}
    promql_expr_test:
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 30m}

  - name: a nearly idle process has a timeout each minute
    interval: 1m
    input_series:
      - {series: 'db_client_operation_duration_seconds_count{job="app", instance="a", db_system_name="cassandra", error_type="timeout"}', values: 0+1x30}
    promql_expr_test:
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 30m}

  - name: callers hang up
    interval: 1m
    input_series:
      - {series: 'db_client_operation_duration_seconds_count{job="app", instance="a", db_system_name="cassandra"}', values: 0+1000x30}
      - {series: 'db_client_operation_duration_seconds_count{job="app", instance="a", db_system_name="cassandra", error_type="canceled"}', values: 0+500x30}
    promql_expr_test:
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 30m}

  - name: a statement names a missing column
    interval: 1m
    input_series:
      - {series: 'cqlguard_statement_failures_total{job="app", instance="a", db_query_text="Q", error_type="invalid_query"}', values: 0+10x30}
      - {series: 'cqlguard_statement_served_total{job="app", instance="a", db_query_text="Q"}', values: 0x30}
    promql_expr_test:
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 5m}
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 6m, exp_samples: [{labels: '{alertname="CqlguardStatementFailing"}', value: 1}]}

  - name: rows are served, and none fits its struct
    interval: 1m
    input_series:
      - {series: 'cqlguard_statement_failures_total{job="app", instance="a", db_query_text="Q", error_type="invalid_query"}', values: 0+10x30}
      - {series: 'cqlguard_statement_served_total{job="app", instance="a", db_query_text="Q"}', values: 0+10x30}
    promql_expr_test:
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 5m}
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 6m, exp_samples: [{labels: '{alertname="CqlguardStatementFailing"}', value: 1}]}

  - name: statements past the bound fail
    interval: 1m
    input_series:
      - {series: 'cqlguard_statement_failures_total{job="app", instance="a", db_query_text="_OTHER", error_type="_OTHER"}', values: 0+10x30}
    promql_expr_test:
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 5m}
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 6m, exp_samples: [{labels: '{alertname="CqlguardStatementFailing"}', value: 1}]}

  - name: one user keeps sending bad input
    interval: 1m
    input_series:
      - {series: 'cqlguard_statement_failures_total{job="app", instance="a", db_query_text="Q", error_type="invalid_query"}', values: 0+10x30}
      - {series: 'cqlguard_statement_served_total{job="app", instance="a", db_query_text="Q"}', values: 0+200x30}
    promql_expr_test:
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 30m}

  - name: the only user tries bad input for a minute
    interval: 1m
    input_series:
      - {series: 'cqlguard_statement_failures_total{job="app", instance="a", db_query_text="Q", error_type="invalid_query"}', values: 0 0 20x28}
      - {series: 'cqlguard_statement_served_total{job="app", instance="a", db_query_text="Q"}', values: 0x30}
    promql_expr_test:
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 30m}

  - name: calls are shed
    interval: 1m
    input_series:
      - {series: 'db_client_operation_duration_seconds_count{job="app", instance="a", db_system_name="cassandra"}', values: 0+1000x30}
      - {series: 'cqlguard_statement_failures_total{job="app", instance="a", db_query_text="Q", error_type="too_many_calls"}', values: 0+100x30}
    promql_expr_test:
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 5m}
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 6m, exp_samples: [{labels: '{alertname="CqlguardShedding"}', value: 1}]}

  - name: background work is shed
    interval: 1m
    input_series:
      - {series: 'db_client_operation_duration_seconds_count{job="app", instance="a", db_system_name="cassandra"}', values: 0+1000x30}
      - {series: 'db_client_operation_duration_seconds_count{job="app", instance="a", db_system_name="cassandra", error_type="too_many_calls"}', values: 0+900x30}
      - {series: 'cqlguard_calls_shed_total{job="app", instance="a"}', values: 0+900x30}
    promql_expr_test:
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 30m}

  - name: reads warn of tombstones
    interval: 1m
    input_series:
      - {series: 'cqlguard_statement_tombstone_warnings_total{job="app", instance="a", db_query_text="Q"}', values: 0+1x30}
    promql_expr_test:
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 10m}
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 11m, exp_samples: [{labels: '{alertname="CqlguardTombstones"}', value: 1}]}

  - name: reads fail on tombstones
    interval: 1m
    input_series:
      - {series: 'cqlguard_statement_tombstone_warnings_total{job="app", instance="a", db_query_text="Q"}', values: 0x30}
      - {series: 'cqlguard_statement_failures_total{job="app", instance="a", db_query_text="Q", error_type="tombstones"}', values: 0+1x30}
    promql_expr_test:
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 10m}
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 11m, exp_samples: [{labels: '{alertname="CqlguardTombstones"}', value: 1}]}

  - name: one scan meets tombstones
    interval: 1m
    input_series:
      - {series: 'cqlguard_statement_tombstone_warnings_total{job="app", instance="a", db_query_text="Q"}', values: 0 50x29}
    promql_expr_test:
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 30m}

  - name: a process stays unhealthy
    interval: 1m
    input_series:
      - {series: 'cqlguard_health_state{job="app", instance="a", cqlguard_state="unhealthy"}', values: 1x30}
    promql_expr_test:
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 4m}
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 5m, exp_samples: [{labels: '{alertname="CqlguardProcessUnhealthy"}', value: 1}]}

  - name: a process starts, is degraded and drains
    interval: 1m
    input_series:
      - {series: 'cqlguard_health_state{job="app", instance="a", cqlguard_state="starting"}', values: 1 0x29}
      - {series: 'cqlguard_health_state{job="app", instance="a", cqlguard_state="degraded"}', values: 0 1x14 0x14}
      - {series: 'cqlguard_health_state{job="app", instance="a", cqlguard_state="draining"}', values: 0x15 1x14}
    promql_expr_test:
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 30m}

  - name: a limiter fails during an attack
    interval: 1m
    input_series:
      - {series: 'cqlguard_limiter_decisions_total{job="app", instance="a", cqlguard_outcome="error"}', values: 0+10x30}
      - {series: 'cqlguard_limiter_decisions_total{job="app", instance="a", cqlguard_outcome="allowed"}', values: 0+10x30}
      - {series: 'cqlguard_limiter_decisions_total{job="app", instance="a", cqlguard_outcome="denied"}', values: 0+9000x30}
    promql_expr_test:
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 3m}
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 4m, exp_samples: [{labels: '{alertname="CqlguardLimiterFailing"}', value: 1}]}

  - name: an attacker is denied
    interval: 1m
    input_series:
      - {series: 'cqlguard_limiter_decisions_total{job="app", instance="a", cqlguard_outcome="error"}', values: 0x30}
      - {series: 'cqlguard_limiter_decisions_total{job="app", instance="a", cqlguard_outcome="allowed"}', values: 0+10x30}
      - {series: 'cqlguard_limiter_decisions_total{job="app", instance="a", cqlguard_outcome="denied"}', values: 0+9000x30}
    promql_expr_test:
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 30m}

  - name: an action fails
    interval: 1m
    input_series:
      - {series: 'cqlguard_lra_actions{job="lra", group="g", instance="a", status="FailedToCancel"}', values: 0x4 1x10}
    promql_expr_test:
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 4m}
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 5m, exp_samples: [{labels: '{alertname="CqlguardSagaFailed"}', value: 1}]}

  - name: an action stays stuck
    interval: 1m
    input_series:
      - {series: 'cqlguard_lra_oldest_stuck_age_seconds{job="lra", group="g", instance="a"}', values: 0+60x30}
    promql_expr_test:
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 10m}
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 11m, exp_samples: [{labels: '{alertname="CqlguardSagaStuck"}', value: 1}]}

  - name: a participant restarts, and a member is taken over
    interval: 1m
    input_series:
      - {series: 'cqlguard_lra_oldest_stuck_age_seconds{job="lra", group="g", instance="a"}', values: 0+60x4 0x25}
      - {series: 'cqlguard_lra_actions{job="lra", group="g", instance="a", status="Cancelling"}', values: 900x30}
      - {series: 'cqlguard_lra_shards{job="lra", group="g", instance="a"}', values: 8x5 16x24}
      - {series: 'cqlguard_lra_shards{job="lra", group="g", instance="b"}', values: 8x4 stale}
    promql_expr_test:
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 30m}

  - name: a shard is not served
    interval: 1m
    input_series:
      - {series: 'cqlguard_lra_shards{job="lra", group="g", instance="a"}', values: 8x30}
      - {series: 'cqlguard_lra_shards{job="lra", group="g", instance="b"}', values: 7x30}
    promql_expr_test:
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 1m}
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 2m, exp_samples: [{labels: '{alertname="CqlguardSagaShardsUnserved"}', value: 1}]}

  - name: a member cannot be reached
    interval: 1m
    input_series:
      - {series: 'cqlguard_lra_unreachable{job="lra", group="g", instance="a"}', values: 1x30}
    promql_expr_test:
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 4m}
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 5m, exp_samples: [{labels: '{alertname="CqlguardSagaMemberUnreachable"}', value: 1}]}

  - name: the last member dies
    interval: 1m
    input_series:
      - {series: 'cqlguard_lra_shards{job="lra", group="g", instance="a"}', values: 16x4 stale}
    promql_expr_test:
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 6m}
      - {expr: 'group by (alertname) (max_over_time(ALERTS{alertstate="firing"}[1h]))', eval_time: 7m, exp_samples: [{labels: '{alertname="CqlguardSagaShardsUnserved"}', value: 1}]}
