# promtool test rules deploy/prometheus/rules.test.yml
rule_files: [rules.yml]
tests:
  - name: it is down only once every gateway has been for a minute
    interval: 1m
    input_series:
      - { series: 'up{job="didsend", instance="a"}', values: 0 0 0 0 }
      - { series: 'up{job="didsend", instance="b"}', values: 1 1 0 0 }
    alert_rule_test:
      - { eval_time: 2m, alertname: DidsendDown, exp_alerts: [] }
      - eval_time: 3m
        alertname: DidsendDown
        exp_alerts:
          - exp_labels: { job: didsend, severity: critical }
            exp_annotations:
              summary: No gateway answers
              runbook: runbooks/gateway-down.md

  - name: a ledger that is down names the gateway that cannot write it, and raises nothing else
    interval: 1m
    input_series:
      - { series: 'up{job="didsend", instance="a"}', values: 1x10 }
      - { series: 'didsend_ledger_readable{job="didsend", instance="a"}', values: 0x8 1 }
      - series: 'didsend_alert_firing{job="didsend", instance="a", alert="ledger_down"}'
        values: 0 1x7 0
      - series: 'didsend_alert_firing{job="didsend", instance="b", alert="ledger_down"}'
        values: 0x9
    promql_expr_test:
      - eval_time: 8m
        expr: ALERTS
        exp_samples:
          - labels: 'ALERTS{alertname="DidsendLedgerDown", alertstate="firing", job="didsend", instance="a", severity="critical"}'
            value: 1
      - { eval_time: 9m, expr: ALERTS, exp_samples: [] }

  - name: metrics that no gateway can read alert after five minutes
    interval: 1m
    input_series:
      - { series: 'didsend_ledger_readable{job="didsend", instance="a"}', values: 0x8 }
      - { series: 'didsend_ledger_readable{job="didsend", instance="b"}', values: 1 1 0x6 }
    alert_rule_test:
      - { eval_time: 6m, alertname: DidsendLedgerUnreadable, exp_alerts: [] }
      - eval_time: 7m
        alertname: DidsendLedgerUnreadable
        exp_alerts:
          - exp_labels: { job: didsend, severity: critical }
            exp_annotations:
              summary: No gateway can read all of its metrics from the ledger
              runbook: runbooks/ledger-down.md

  - name: a refused group and an unreadable row each name their vendor
    interval: 1m
    input_series:
      - { series: 'didsend_alert_firing{job="didsend", alert="group_refused", vendor="acme"}', values: 1 0 }
      - { series: 'didsend_alert_firing{job="didsend", alert="unreadable_row", vendor="acme"}', values: 0 1 }
    promql_expr_test:
      - eval_time: 0m
        expr: ALERTS
        exp_samples:
          - labels: 'ALERTS{alertname="DidsendGroupRefused", alertstate="firing", job="didsend", vendor="acme", severity="warning"}'
            value: 1
      - eval_time: 1m
        expr: ALERTS
        exp_samples:
          - labels: 'ALERTS{alertname="DidsendUnreadableRow", alertstate="firing", job="didsend", vendor="acme", severity="warning"}'
            value: 1

  - name: a failing subscriber is named once for all gateways, and resolves
    interval: 1m
    input_series:
      - series: 'didsend_alert_firing{job="didsend", instance="a", alert="subscriber_failing", subscriber="crm"}'
        values: 0 1 0
      - series: 'didsend_alert_firing{job="didsend", instance="b", alert="subscriber_failing", subscriber="crm"}'
        values: 0 1 0
    alert_rule_test:
      - eval_time: 1m
        alertname: DidsendSubscriberFailing
        exp_alerts:
          - exp_labels: { job: didsend, severity: warning, subscriber: crm }
            exp_annotations:
              summary: The subscriber crm is not taking its events
              runbook: runbooks/subscriber-failing.md
      - { eval_time: 2m, alertname: DidsendSubscriberFailing, exp_alerts: [] }

  - name: each alert fires alone, once for all gateways, and resolves
    interval: 1m
    input_series:
      - series: 'didsend_alert_firing{job="didsend", instance="a", alert="aged_unknown", vendor="acme"}'
        values: 0x0 1 0x12
      - series: 'didsend_alert_firing{job="didsend", instance="b", alert="aged_unknown", vendor="acme"}'
        values: 0x0 1 0x12
      - series: 'didsend_alert_firing{job="didsend", instance="a", alert="contradiction", vendor="acme"}'
        values: 0x1 1 0x12
      - series: 'didsend_alert_firing{job="didsend", instance="a", alert="overdue", vendor="acme"}'
        values: 0x2 1 0x12
      - series: 'didsend_alert_firing{job="didsend", instance="a", alert="vendor_failing", vendor="acme"}'
        values: 0x3 1 0x12
      - series: 'didsend_alert_firing{job="didsend", instance="a", alert="stalled", vendor="acme"}'
        values: 0x4 1 0x12
      - series: 'didsend_alert_firing{job="didsend", instance="a", alert="lookup_failing", vendor="acme"}'
        values: 0x5 1 0x12
      - series: 'didsend_alert_firing{job="didsend", instance="a", alert="failed", vendor="acme"}'
        values: 0x6 1 0x12
      - series: 'didsend_alert_firing{job="didsend", instance="a", alert="undecided", vendor="acme"}'
        values: 0x7 1 0x12
      - series: 'didsend_alert_firing{job="didsend", instance="a", alert="unknown_vendor", vendor="acme"}'
        values: 0x8 1 0x12
      - series: 'didsend_alert_firing{job="didsend", instance="a", alert="source_down", source="orders"}'
        values: 0x9 1 0x12
      - series: 'didsend_alert_firing{job="didsend", instance="a", alert="poison_archived", source="orders"}'
        values: 0x10 1 0x12
      - series: 'didsend_alert_firing{job="didsend", instance="a", alert="recovering"}'
        values: 0x11 1 0x12
    promql_expr_test:
      - eval_time: 1m
        expr: ALERTS
        exp_samples:
          - labels: 'ALERTS{alertname="DidsendAgedUnknown", alertstate="firing", job="didsend", severity="critical", vendor="acme"}'
            value: 1
      - eval_time: 2m
        expr: ALERTS
        exp_samples:
          - labels: 'ALERTS{alertname="DidsendContradiction", alertstate="firing", job="didsend", severity="critical", vendor="acme"}'
            value: 1
      - eval_time: 3m
        expr: ALERTS
        exp_samples:
          - labels: 'ALERTS{alertname="DidsendOverdue", alertstate="firing", job="didsend", severity="critical", vendor="acme"}'
            value: 1
      - eval_time: 4m
        expr: ALERTS
        exp_samples:
          - labels: 'ALERTS{alertname="DidsendVendorFailing", alertstate="firing", job="didsend", severity="critical", vendor="acme"}'
            value: 1
      - eval_time: 5m
        expr: ALERTS
        exp_samples:
          - labels: 'ALERTS{alertname="DidsendStalled", alertstate="firing", job="didsend", severity="critical", vendor="acme"}'
            value: 1
      - eval_time: 6m
        expr: ALERTS
        exp_samples:
          - labels: 'ALERTS{alertname="DidsendLookupFailing", alertstate="firing", job="didsend", severity="warning", vendor="acme"}'
            value: 1
      - eval_time: 7m
        expr: ALERTS
        exp_samples:
          - labels: 'ALERTS{alertname="DidsendFailed", alertstate="firing", job="didsend", severity="warning", vendor="acme"}'
            value: 1
      - eval_time: 8m
        expr: ALERTS
        exp_samples:
          - labels: 'ALERTS{alertname="DidsendUndecided", alertstate="firing", job="didsend", severity="warning", vendor="acme"}'
            value: 1
      - eval_time: 9m
        expr: ALERTS
        exp_samples:
          - labels: 'ALERTS{alertname="DidsendUnknownVendor", alertstate="firing", job="didsend", severity="warning", vendor="acme"}'
            value: 1
      - eval_time: 10m
        expr: ALERTS
        exp_samples:
          - labels: 'ALERTS{alertname="DidsendSourceDown", alertstate="firing", job="didsend", severity="critical", source="orders"}'
            value: 1
      - eval_time: 11m
        expr: ALERTS
        exp_samples:
          - labels: 'ALERTS{alertname="DidsendPoisonArchived", alertstate="firing", job="didsend", severity="warning", source="orders"}'
            value: 1
      - eval_time: 12m
        expr: ALERTS
        exp_samples:
          - labels: 'ALERTS{alertname="DidsendRecovering", alertstate="firing", job="didsend", severity="warning"}'
            value: 1
      - { eval_time: 13m, expr: ALERTS, exp_samples: [] }
