# Each alert fires for the host that is in trouble, and not for its near miss.
rule_files: [botguard.rules.yml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - { series: 'botguard_updated_timestamp_seconds{instance="bad"}', values: "0x130" }
      - { series: 'botguard_updated_timestamp_seconds{instance="ok"}', values: "0+60x130" }
      - { series: 'botguard_pressure{instance="bad",level="critical"}', values: "1x130" }
      - { series: 'botguard_pressure{instance="ok",level="critical"}', values: "0x130" }
      - { series: 'botguard_pressure{instance="slow",level="draining"}', values: "1x130" }
      - { series: 'botguard_pressure{instance="ok",level="draining"}', values: "0x60 1x70" }
      - { series: 'botguard_credit_time_to_empty_seconds{instance="bad"}', values: "7200x130" }
      - { series: 'botguard_credit_time_to_empty_seconds{instance="ok"}', values: "80000x130" }
      - { series: 'botguard_problems{instance="bad"}', values: "2x130" }
      - { series: 'botguard_problems{instance="ok"}', values: "0x120 1x10" }
      - { series: 'botguard_channel_up{instance="bad",channel="slack"}', values: "0x130" }
      - { series: 'botguard_channel_up{instance="ok",channel="slack"}', values: "1x120 0x10" }
    alert_rule_test:
      - alertname: BotguardStopped
        eval_time: 125m
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations: { summary: botguard on bad has stopped writing metrics }
      - alertname: BotguardCritical
        eval_time: 1m
        exp_alerts:
          - exp_labels: { instance: bad, level: critical, severity: critical }
            exp_annotations: { summary: "bad is overloaded, or nearly out of CPU credits or bandwidth" }
      - alertname: BotguardDraining
        eval_time: 125m
        exp_alerts:
          - exp_labels: { instance: slow, level: draining, severity: warning }
            exp_annotations: { summary: slow has been draining for two hours }
      - alertname: BotguardCreditsRunningOut
        eval_time: 125m
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations: { summary: bad runs out of CPU credits in 2h 0m 0s }
      - alertname: BotguardUnhealthy
        eval_time: 125m
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations: { summary: "botguard on bad has a problem: run botguard doctor there" }
      - alertname: BotguardChannelDown
        eval_time: 125m
        exp_alerts:
          - exp_labels: { instance: bad, channel: slack, severity: warning }
            exp_annotations: { summary: Alerts from bad are not reaching slack }
