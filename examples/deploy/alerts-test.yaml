# promtool test rules alerts-test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a healthy coordinator raises nothing, through one restart and one failed pass
    interval: 1m
    input_series:
      - {series: 'up{job="buildwright"}', values: 1x49 0 1x10}
      - {series: buildwright_start_time_seconds, values: 1x49 _ 3000x10}
      - {series: 'buildwright_loop_passes_total{loop="triage"}', values: 0+2x49 _ 0+2x10}
      - {series: 'buildwright_loop_failures_total{loop="triage"}', values: 0x57 1x3}
      - {series: buildwright_config_last_reload_successful, values: 1x60}
      - {series: 'buildwright_last_poll_successful{repository="llvm",source="git"}', values: 1x58 0 0}
      - {series: 'buildwright_queue_age_seconds{builder="gpu"}', values: 0+60x60}
      - {series: 'buildwright_workers{state="online"}', values: 9x60}
      - {series: 'buildwright_workers{state="offline"}', values: 1x60}
      - {series: 'buildwright_builds_finished_total{cause="push",outcome="passed"}', values: 0+9x60}
      - {series: 'buildwright_builds_finished_total{cause="push",outcome="error"}', values: 0+1x60}
      - {series: 'buildwright_outbox_lag_seconds{destination="mail"}', values: 200x60}
      - {series: 'buildwright_launch_consecutive_failures{worker="slurm"}', values: 1x60}
      - {series: buildwright_pending_uploads, values: 0x30 99x30}
      - {series: 'buildwright_forge_rate_limit_requests{repository="llvm"}', values: 5000x60}
      - {series: 'buildwright_forge_rate_limit_remaining_requests{repository="llvm"}', values: 5000-50x60}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 1h, exp_samples: []}

  - name: each trouble raises its alert
    interval: 1m
    input_series:
      - {series: 'up{job="buildwright"}', values: 0x60}
      - {series: buildwright_start_time_seconds, values: 0+60x60}
      - {series: 'buildwright_loop_passes_total{loop="triage"}', values: 7x60}
      - {series: 'buildwright_loop_failures_total{loop="cron"}', values: 0+30x60}
      - {series: buildwright_config_last_reload_successful, values: 0x60}
      - {series: 'buildwright_last_poll_successful{repository="llvm",source="git"}', values: 0x60}
      - {series: 'buildwright_queue_age_seconds{builder="gpu"}', values: 14400+60x60}
      - {series: 'buildwright_workers{state="online"}', values: 1x60}
      - {series: 'buildwright_workers{state="offline"}', values: 9x60}
      - {series: 'buildwright_builds_finished_total{cause="push",outcome="passed"}', values: 0+1x60}
      - {series: 'buildwright_builds_finished_total{cause="push",outcome="error"}', values: 0+1x60}
      - {series: 'buildwright_outbox_lag_seconds{destination="mail"}', values: 0+60x60}
      - {series: 'buildwright_launch_consecutive_failures{worker="slurm"}', values: 0+1x60}
      - {series: buildwright_pending_uploads, values: 99x60}
      - {series: 'buildwright_forge_rate_limit_requests{repository="llvm"}', values: 5000x60}
      - {series: 'buildwright_forge_rate_limit_remaining_requests{repository="llvm"}', values: 100x60}
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 1h
        exp_samples: [{value: 13}]
    alert_rule_test:
      - alertname: BuildwrightOutboxLagging
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, destination: mail}
            exp_annotations: {summary: Reports for mail are 30m 0s late}
