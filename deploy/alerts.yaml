# Prometheus alert rules. Scrape each database's services as one job whose name starts with pgsteel.
groups:
  - name: pgsteel
    rules:
      - alert: PgsteelNoLeader
        expr: max by (job) (up{job=~"pgsteel.*"}) unless max by (job) (pgsteel_leader) == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No service of {{ $labels.job }} is working
          description: Computed values are going stale and the slot retains WAL. Read the service's log, and run "pgsteel doctor".

      - alert: PgsteelRetainingWAL
        # Half of a max_slot_wal_keep_size of 10GB. Change it to half of yours.
        expr: max by (job) (pgsteel_retained_wal_bytes) > 5 * 1024 ^ 3
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The slot of {{ $labels.job }} retains {{ $value | humanize1024 }}B of WAL
          description: Look for an old transaction in pg_stat_activity, and at the lag. Past max_slot_wal_keep_size the slot is lost, and rows that freeze in the gap are listed in steel.uncertain_freezes.

      - alert: PgsteelLagging
        expr: max by (job) (pgsteel_lag_seconds) > 60
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} is {{ $value | humanizeDuration }} behind"
          description: Look for a bulk write, a row that stays locked, a slow trigger, or a slow script in pgsteel_script_seconds_total.

      - alert: PgsteelBrokenScripts
        expr: max by (job) (pgsteel_broken_scripts) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.job }} has {{ $value }} broken scripts"
          description: Their columns and postings are not kept up to date. The view steel.scripts gives the reason.

      - alert: PgsteelRowErrors
        expr: max by (job) (pgsteel_row_errors) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} cannot compute {{ $value }} values"
          description: The view steel.errors lists each row and its cause.

      - alert: PgsteelPluginDown
        expr: pgsteel_plugin_up == 0 and on (job, instance) pgsteel_leader == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Plugin {{ $labels.plugin }} of {{ $labels.job }} is down
          description: Rows that need it are retried. Read the service's log, and run "pgsteel plugin check".

      - alert: PgsteelPluginRestarting
        expr: increase(pgsteel_plugin_restarts_total[15m]) > 5
        labels: { severity: warning }
        annotations:
          summary: Plugin {{ $labels.plugin }} of {{ $labels.job }} keeps restarting
          description: The service's log says whether it crashes, times out or runs out of memory.

      - alert: PgsteelEngineDiscarded
        expr: increase(pgsteel_engines_discarded_total[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} discarded a script engine"
          description: No script should be able to cause this. Keep the service's log and report it as a bug.
