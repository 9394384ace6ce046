# Example alerts on the metrics that botguard writes to `metrics.textfile`.
# Check a change with: promtool test rules botguard.test.yml
groups:
  - name: botguard
    rules:
      # node_exporter goes on serving the last file after the daemon has died.
      - alert: BotguardStopped
        expr: time() - botguard_updated_timestamp_seconds > 300
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "botguard on {{ $labels.instance }} has stopped writing metrics"

      - alert: BotguardCritical
        expr: botguard_pressure{level="critical"} == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is overloaded, or nearly out of CPU credits or bandwidth"

      # Short spells are botguard's to handle. This is for those that it does not end.
      - alert: BotguardDraining
        expr: botguard_pressure{level="draining"} == 1
        for: 2h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has been draining for two hours"

      - alert: BotguardCreditsRunningOut
        expr: botguard_credit_time_to_empty_seconds < 6 * 3600
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} runs out of CPU credits in {{ $value | humanizeDuration }}"

      - alert: BotguardUnhealthy
        expr: botguard_problems > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "botguard on {{ $labels.instance }} has a problem: run botguard doctor there"

      - alert: BotguardChannelDown
        expr: botguard_channel_up == 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Alerts from {{ $labels.instance }} are not reaching {{ $labels.channel }}"
