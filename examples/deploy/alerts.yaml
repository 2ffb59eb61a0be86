# Prometheus alert rules, for a scrape job named `buildwright`. Fit the thresholds to your fleet.
# After a change, run `promtool test rules alerts-test.yaml`.
groups:
  - name: buildwright
    rules:
      - alert: BuildwrightDown
        expr: up{job="buildwright"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The coordinator does not answer, or cannot read its database

      - alert: BuildwrightRestarting
        expr: changes(buildwright_start_time_seconds[30m]) > 3
        labels: {severity: critical}
        annotations:
          summary: The coordinator keeps restarting

      - alert: BuildwrightLoopFailing
        expr: increase(buildwright_loop_failures_total[5m]) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The loop {{ $labels.loop }} keeps failing; the log says why

      # These two pass at least twice a minute. Others may spend long on one pass.
      - alert: BuildwrightLoopStuck
        expr: increase(buildwright_loop_passes_total{loop=~"dispatch|triage"}[10m]) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The loop {{ $labels.loop }} has stopped

      - alert: BuildwrightConfigInvalid
        expr: buildwright_config_last_reload_successful == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The configuration is invalid, so the coordinator would not start again

      - alert: BuildwrightPollFailing
        expr: buildwright_last_poll_successful == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.source }} poll of {{ $labels.repository }} fails

      - alert: BuildwrightQueueOld
        expr: buildwright_queue_age_seconds > 4 * 3600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A build of {{ $labels.builder }} has waited {{ $value | humanizeDuration }}

      - alert: BuildwrightFleetOffline
        expr: sum without (state) (buildwright_workers{state="offline"}) / sum without (state) (buildwright_workers) > 0.5
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Most workers are offline

      - alert: BuildwrightBuildsErroring
        expr: |
          sum without (cause, outcome) (increase(buildwright_builds_finished_total{outcome="error"}[1h])) > 10
          and
          sum without (cause, outcome) (increase(buildwright_builds_finished_total{outcome="error"}[1h]))
            / sum without (cause, outcome) (increase(buildwright_builds_finished_total[1h])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a fifth of builds end in an error, which is the machines' doing

      - alert: BuildwrightLaunchFailing
        expr: buildwright_launch_consecutive_failures >= 3
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The launches of {{ $labels.worker }} bring no worker

      - alert: BuildwrightUploadsWaiting
        expr: buildwright_pending_uploads > 50
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Logs and artifacts pile up in the data folder, instead of going to the bucket

      - alert: BuildwrightOutboxLagging
        expr: buildwright_outbox_lag_seconds > 15 * 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Reports for {{ or $labels.repository $labels.destination }} are {{ $value | humanizeDuration }} late

      - alert: BuildwrightRateLimitLow
        expr: buildwright_forge_rate_limit_remaining_requests / buildwright_forge_rate_limit_requests < 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The credential of {{ $labels.repository }} has under a tenth of its requests left
