# Prometheus rules for Tidemark. Each alert has a section in docs/reference/runbook.md.
groups:
  - name: tidemark
    rules:
      - alert: TidemarkDown
        expr: up == 0 and on (job, instance) max_over_time(tidemark_build_info[1d])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer, and its slots keep log"
      - alert: TidemarkWithoutEtcd
        expr: tidemark_ready == 0 unless on (job, instance) tidemark_job_stalled == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The worker {{ $labels.instance }} has no lease, and runs no feed"
      - alert: ChangefeedStalled
        expr: tidemark_job_stalled == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Job {{ $labels.job_id }} is not moving"
      - alert: ChangefeedNeedsAttention
        expr: tidemark_job_health{state="needs_attention"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Job {{ $labels.job_id }} misses rows, is in danger, or was stopped by an error"
      - alert: ChangefeedFailed
        expr: >
          increase(changefeed_failures{scope=""}[10m]) > 0
          or ignoring (status) tidemark_jobs{status="failed"} > 0
        labels: {severity: critical}
        annotations:
          summary: "A job on {{ $labels.instance }} has failed, or was given up"
      - alert: ChangefeedBehind
        expr: changefeed_max_behind_nanos{scope!=""} > 600e9
        labels: {severity: warning}
        annotations:
          summary: "A feed of {{ $labels.scope }} is more than 10 minutes behind"
      - alert: ChangefeedBehind
        expr: changefeed_max_behind_nanos{scope!=""} > 900e9
        labels: {severity: critical}
        annotations:
          summary: "A feed of {{ $labels.scope }} is more than 15 minutes behind"
      - alert: ChangefeedRetrying
        expr: increase(changefeed_error_retries{scope!=""}[15m]) > 50
        labels: {severity: warning}
        annotations:
          summary: "The feeds of {{ $labels.scope }} have restarted over 50 times in 15 minutes"
      - alert: ChangefeedPaused
        expr: jobs_changefeed_currently_paused{scope!=""} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A job of {{ $labels.scope }} has been paused for 15 minutes"
      - alert: ChangefeedPaused
        expr: jobs_changefeed_currently_paused{scope!=""} > 0
        for: 1h
        labels: {severity: critical}
        annotations:
          summary: "A job of {{ $labels.scope }} has been paused for an hour"
      - alert: ChangefeedRetainsWal
        expr: tidemark_job_retained_wal_bytes > 10 * 2^30
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The slot of job {{ $labels.job_id }} keeps more than 10GB of log"
      - alert: TidemarkLogFilling
        expr: >
          sum without (slot) (tidemark_capture_held_log_bytes)
          > ignoring (monitor) 0.5 * tidemark_monitor_limit_bytes{monitor="log"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Feeds on {{ $labels.instance }} hold over half of --max-log"
      - alert: TidemarkCaptureStopped
        expr: tidemark_capture_running == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The slot {{ $labels.slot }} is not being read, and keeps the server's log"
      - alert: TidemarkSlotBehind
        expr: tidemark_capture_slot_lag_bytes > 2^30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The slot {{ $labels.slot }} is more than 1GB behind the server"
      - alert: ChangefeedDeadLetters
        expr: increase(tidemark_dead_letters_total{scope!=""}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Rows of {{ $labels.scope }} have gone to the dead letters"
      - alert: TidemarkSpilling
        expr: >
          tidemark_monitor_used_bytes{monitor="disk"}
          > 0.4 * tidemark_monitor_limit_bytes{monitor="disk"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Spilled rows on {{ $labels.instance }} take over 40% of --max-disk"
      - alert: TidemarkFeedsDiffer
        expr: tidemark_feeds_not_as_declared > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The jobs on {{ $labels.instance }} are not those of its --feeds file"
