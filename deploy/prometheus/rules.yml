# The gateway decides when an alert fires, by [alerts] in its config. These rules pass that on, once
# for all the gateways of a job, and add three alerts that a gateway cannot raise itself.
groups:
  - name: didsend
    rules:
      - alert: DidsendDown
        expr: max by (job) (up{job=~"didsend.*"}) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No gateway answers
          runbook: runbooks/gateway-down.md

      # Each gateway watches the ledger for itself, so this one keeps `instance`.
      - alert: DidsendLedgerDown
        expr: max by (job, instance) (didsend_alert_firing{alert="ledger_down"}) == 1
        labels: { severity: critical }
        annotations:
          summary: The gateway {{ $labels.instance }} cannot write its ledger
          runbook: runbooks/ledger-down.md

      # A gauge that cannot be read is left out, which would silence the rules below.
      - alert: DidsendLedgerUnreadable
        expr: >
          max by (job) (didsend_ledger_readable) == 0
          unless max by (job) (didsend_alert_firing{alert="ledger_down"}) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No gateway can read all of its metrics from the ledger
          runbook: runbooks/ledger-down.md

      - alert: DidsendAgedUnknown
        expr: max by (job, vendor) (didsend_alert_firing{alert="aged_unknown"}) == 1
        labels: { severity: critical }
        annotations:
          summary: Notifications through {{ $labels.vendor }} have been UNKNOWN for too long
          runbook: runbooks/aged-unknown.md

      - alert: DidsendContradiction
        expr: max by (job, vendor) (didsend_alert_firing{alert="contradiction"}) == 1
        labels: { severity: critical }
        annotations:
          summary: Evidence from {{ $labels.vendor }} contradicts the record
          runbook: runbooks/contradiction.md

      - alert: DidsendOverdue
        expr: max by (job, vendor) (didsend_alert_firing{alert="overdue"}) == 1
        labels: { severity: critical }
        annotations:
          summary: The backlog for {{ $labels.vendor }} is old
          runbook: runbooks/overdue.md

      - alert: DidsendVendorFailing
        expr: max by (job, vendor) (didsend_alert_firing{alert="vendor_failing"}) == 1
        labels: { severity: critical }
        annotations:
          summary: Calls to {{ $labels.vendor }} are failing
          runbook: runbooks/vendor-failing.md

      - alert: DidsendStalled
        expr: max by (job, vendor) (didsend_alert_firing{alert="stalled"}) == 1
        labels: { severity: critical }
        annotations:
          summary: Retries to {{ $labels.vendor }} are not getting through
          runbook: runbooks/stalled.md

      - alert: DidsendLookupFailing
        expr: max by (job, vendor) (didsend_alert_firing{alert="lookup_failing"}) == 1
        labels: { severity: warning }
        annotations:
          summary: The lookup of {{ $labels.vendor }} is failing or behind
          runbook: runbooks/lookup-failing.md

      - alert: DidsendFailed
        expr: max by (job, vendor) (didsend_alert_firing{alert="failed"}) == 1
        labels: { severity: warning }
        annotations:
          summary: Notifications through {{ $labels.vendor }} have failed or expired
          runbook: runbooks/failed.md

      - alert: DidsendGroupRefused
        expr: max by (job, vendor) (didsend_alert_firing{alert="group_refused"}) == 1
        labels: { severity: warning }
        annotations:
          summary: The vendor {{ $labels.vendor }} is refusing a sender, stream, template or channel
          runbook: runbooks/group-refused.md

      - alert: DidsendUnreadableRow
        expr: max by (job, vendor) (didsend_alert_firing{alert="unreadable_row"}) == 1
        labels: { severity: warning }
        annotations:
          summary: A notification for {{ $labels.vendor }} cannot be read, and is set aside
          runbook: runbooks/unreadable-row.md

      - alert: DidsendUndecided
        expr: max by (job, vendor) (didsend_alert_firing{alert="undecided"}) == 1
        labels: { severity: warning }
        annotations:
          summary: Half messages for {{ $labels.vendor }} are unanswered
          runbook: runbooks/undecided.md

      - alert: DidsendUnknownVendor
        expr: max by (job, vendor) (didsend_alert_firing{alert="unknown_vendor"}) == 1
        labels: { severity: warning }
        annotations:
          summary: Notifications wait for {{ $labels.vendor }}, which is not in the config
          runbook: runbooks/unknown-vendor.md

      - alert: DidsendSourceDown
        expr: max by (job, source) (didsend_alert_firing{alert="source_down"}) == 1
        labels: { severity: critical }
        annotations:
          summary: Nothing is taken from {{ $labels.source }}
          runbook: runbooks/source-down.md

      - alert: DidsendPoisonArchived
        expr: max by (job, source) (didsend_alert_firing{alert="poison_archived"}) == 1
        labels: { severity: warning }
        annotations:
          summary: Messages from {{ $labels.source }} were archived
          runbook: runbooks/poison-archived.md

      - alert: DidsendSubscriberFailing
        expr: max by (job, subscriber) (didsend_alert_firing{alert="subscriber_failing"}) == 1
        labels: { severity: warning }
        annotations:
          summary: The subscriber {{ $labels.subscriber }} is not taking its events
          runbook: runbooks/subscriber-failing.md

      - alert: DidsendRecovering
        expr: max by (job) (didsend_alert_firing{alert="recovering"}) == 1
        labels: { severity: warning }
        annotations:
          summary: The ledger is in a recovery
          runbook: runbooks/recovering.md

      - alert: DidsendConfigRefused
        expr: max by (job, instance) (didsend_config_refused) == 1
        labels: { severity: warning }
        annotations:
          summary: The gateway {{ $labels.instance }} refused its new config, and is still using the old one
          runbook: runbooks/config-refused.md
