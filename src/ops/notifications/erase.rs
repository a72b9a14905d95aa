//! Erases one recipient's personal data: from notifications, from the archive, and from requests
//! for approval.

use std::{collections::BTreeSet, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    config::Role,
    ledger::{
        ApprovalFilter, ArchiveFilter, AuditEntry, Database, Ledger, NotificationFilter,
        ResourceKind, SuppressionFilter,
    },
    model::{Input, NotificationId, RecipientQuery, Record, Seq, mask_recipient, normal_address},
    ops::{
        EndpointSpec, OpError, Operation, Ops, Result,
        archive::Archive,
        principal::PRODUCERS_AND_OPERATORS,
        resource::{MAX_PAGE_SIZE, Resource},
    },
};

#[derive(Clone, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Erase {
    /// The person's e-mail address or phone number. Other spellings of it are erased too
    #[arg(long, value_name = "ADDRESS")]
    pub to: String,
    /// The reason, such as the number of their request
    #[arg(long, value_name = "TEXT")]
    pub note: Option<String>,
    /// Only say what would be done
    #[arg(long)]
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Erased")]
pub struct ErasureReport {
    /// How many notifications lose their recipient, content, labels, requests and replies now.
    pub erased: u64,
    /// How many open notifications are stopped, so that they get no further call.
    pub stopped: u64,
    /// The notifications that keep their recipient until their call ends, or until the vendor
    /// can no longer be asked about them.
    pub waiting: Vec<NotificationId>,
    /// The notifications whose stored state cannot be read. They keep their data until they are
    /// repaired.
    #[serde(default)]
    pub unreadable: Vec<String>,
    /// The archive entries that name the person.
    pub archive_entries: Vec<i64>,
    /// The requests for approval that are dropped, because they or their entries name the person.
    pub approvals: Vec<i64>,
    /// How many entries of the suppression list lose the address. They go on suppressing it.
    #[serde(default)]
    pub suppressions: u64,
    /// Numbers, masked, that may be this person's or someone else's. They are left alone.
    #[serde(default)]
    pub near_matches: BTreeSet<String>,
    /// Where else the data may be.
    pub out_of_reach: Vec<String>,
}

impl Operation for Erase {
    type Output = ErasureReport;

    fn endpoint() -> EndpointSpec {
        EndpointSpec::post(
            "/v1/erasures",
            "Stop one person's notifications, and remove their data",
            PRODUCERS_AND_OPERATORS,
        )
    }

    async fn run(self, ops: &Ops) -> Result<ErasureReport> {
        let recipient = ops.recipient(&self.to);
        if recipient.certain.contains("") {
            return Err(OpError::Invalid("`to` must be an address or a number".into()));
        }
        let audit_entry = AuditEntry {
            id: Some(mask_recipient(&self.to)),
            ..ops.audit_entry("erase", ResourceKind::Recipient, self.note.as_ref())?
        };
        let ledger = &ops.ledger;
        let mut report = ErasureReport::default();
        let filter = NotificationFilter {
            tenant: ops.tenant.clone(),
            addresses: Some(recipient.certain.clone()),
            ..NotificationFilter::default()
        };
        if self.dry_run {
            self.erase_notifications(ops, &filter, &mut report).await?;
        } else {
            ledger.append_audit_entry(&audit_entry).await?;
            // Erasing large e-mails takes many commits. None of the recipient's notifications may
            // be sent in the meantime.
            let erasing = self.erase_notifications(ops, &filter, &mut report);
            ledger.with_matches_blocked(&filter, |_| erasing).await??;
            ledger.remove_expired_send_blocks().await?;
        }
        self.erase_suppressions(ops, &mut report).await?;
        report.near_matches = near_matches(ops, &recipient).await?;
        self.erase_archive_entries(ops, &recipient, &audit_entry, &mut report).await?;
        self.drop_approval_requests(ops, &recipient, &audit_entry, &mut report).await?;
        if !self.dry_run {
            ledger.erase_console_state(|saved| recipient.is_mentioned_in(saved)).await?;
        }
        let is_wal_empty = self.dry_run || ledger.truncate_wal().await?;
        Ok(ErasureReport { out_of_reach: out_of_reach(ops, is_wal_empty), ..report })
    }
}

impl Erase {
    /// Goes from the oldest notification to the newest, so that it also reaches a replay that is
    /// made while it runs.
    async fn erase_notifications(
        &self,
        ops: &Ops,
        filter: &NotificationFilter,
        report: &mut ErasureReport,
    ) -> Result<()> {
        let mut after = Seq(0);
        loop {
            let page = ops.ledger.scan(filter, after).await?;
            let Some(last) = page.last() else { break };
            after = last.seq;
            for batch in Ledger::split_by_size(page, |scanned| scanned.size) {
                let mut records = Vec::new();
                for scanned in batch {
                    match scanned.record {
                        Some(record) => records.push(record),
                        None => report.unreadable.push(scanned.id),
                    }
                }
                report.stopped +=
                    records.iter().filter(|record| record.can_be_stopped()).count() as u64;
                for record in self.apply_erasure(ops, records).await? {
                    if record.is_erased() {
                        report.erased += 1;
                    } else {
                        report.waiting.push(record.id);
                    }
                }
            }
        }
        report.waiting.reverse();
        Ok(())
    }

    /// Returns the records as they are after the erasure or, in a dry run, as they would be.
    async fn apply_erasure(&self, ops: &Ops, mut records: Vec<Record>) -> Result<Vec<Record>> {
        let input = Input::Erase { by: ops.actor() };
        if self.dry_run {
            for record in &mut records {
                record.apply(&input, &ops.config.policies, ops.ledger.now());
            }
            return Ok(records);
        }
        let seqs: Vec<_> = records.iter().map(|record| record.seq).collect();
        let changed = ops.ledger.apply_to_all(&seqs, &input).await?;
        ops.ledger.let_others_write().await;
        Ok(changed.into_iter().map(|change| Arc::unwrap_or_clone(change.record)).collect())
    }

    async fn erase_suppressions(&self, ops: &Ops, report: &mut ErasureReport) -> Result<()> {
        let tenants = ops.tenants().await?;
        let on_whatsapp =
            format!("whatsapp:{}", normal_address(&self.to, ops.config.policies.default_region));
        let hashes =
            [&self.to, &on_whatsapp].map(|to| ops.ledger.suppression_hashes(&tenants, to)).concat();
        let filter = SuppressionFilter { hashes: Some(hashes.clone()), ..Default::default() };
        let entries = ops.ledger.list_suppressions(&filter, None, MAX_PAGE_SIZE).await?.items;
        report.suppressions = entries.iter().filter(|entry| entry.address.is_some()).count() as u64;
        if !self.dry_run {
            ops.ledger.erase_suppressions(&hashes).await?;
        }
        Ok(())
    }

    /// An archived message may not parse, so its bytes are searched for the address.
    async fn erase_archive_entries(
        &self,
        ops: &Ops,
        recipient: &RecipientQuery,
        audit_entry: &AuditEntry,
        report: &mut ErasureReport,
    ) -> Result<()> {
        let filter = ArchiveFilter { tenant: ops.tenant.clone(), ..Default::default() };
        let mut cursor = Some(i64::MAX);
        while cursor.is_some() {
            let page = ops.ledger.list_archive(&filter, cursor, MAX_PAGE_SIZE).await?;
            let mut found = Vec::new();
            for entry in page.items.iter().filter(|entry| !entry.erased) {
                let bytes = ops.ledger.archived_bytes(entry).await?.unwrap_or_default();
                if !recipient.is_mentioned_in(&String::from_utf8_lossy(&bytes)) {
                    continue;
                }
                report.archive_entries.push(entry.number);
                found.push((entry.number, entry.size));
                if self.dry_run {
                    let audit_entry = Archive::info(entry).audit_entry(
                        ops,
                        "erase",
                        ResourceKind::Archive,
                        None,
                    )?;
                    report.approvals.extend(ops.pending_approval(&audit_entry).await?);
                }
            }
            if !self.dry_run {
                let dropped =
                    ops.ledger.erase_archive_entries(&found, None, Some(audit_entry)).await?;
                report.approvals.extend(dropped);
            }
            cursor = page.next;
        }
        Ok(())
    }

    /// The corrected message in a request can name the recipient, even if its archive entry does
    /// not.
    async fn drop_approval_requests(
        &self,
        Ops { ledger, tenant, .. }: &Ops,
        recipient: &RecipientQuery,
        audit_entry: &AuditEntry,
        report: &mut ErasureReport,
    ) -> Result<()> {
        // Each request may hold a message of 14 MiB.
        const PAGE_SIZE: u32 = 2;
        let filter = ApprovalFilter {
            tenant: tenant.clone(),
            subject: Some(ResourceKind::Archive),
            ..Default::default()
        };
        let mut cursor = Some(i64::MAX);
        while cursor.is_some() {
            let page = ledger.list_approvals(&filter, cursor, PAGE_SIZE).await?;
            for approval in page.items {
                let correction = approval.request["payload"].as_str().unwrap_or_default();
                if !recipient.is_mentioned_in(correction)
                    || report.approvals.contains(&approval.number)
                {
                    continue;
                }
                report.approvals.push(approval.number);
                if !self.dry_run {
                    let detail = Some(format!("request {}", approval.number));
                    let audit_entry =
                        AuditEntry { action: "drop".into(), detail, ..audit_entry.clone() };
                    ledger.decide_approval(approval.number, &audit_entry).await?;
                }
            }
            cursor = page.next;
        }
        Ok(())
    }
}

async fn near_matches(ops: &Ops, recipient: &RecipientQuery) -> Result<BTreeSet<String>> {
    let near = recipient.near();
    if near.is_empty() {
        return Ok(near);
    }
    let filter = NotificationFilter {
        tenant: ops.tenant.clone(),
        addresses: Some(near),
        ..Default::default()
    };
    let found = ops.ledger.list_notifications(&filter, None, MAX_PAGE_SIZE).await?.items;
    Ok(found
        .iter()
        .flat_map(|stored| &stored.recipients)
        .map(|to| mask_recipient(&to.address))
        .collect())
}

/// The places that may still hold the data, and that didsend cannot erase.
fn out_of_reach(Ops { config, principal, .. }: &Ops, is_wal_empty: bool) -> Vec<String> {
    // A tenant is not told of the gateway's sources and vendors, which may be another tenant's.
    if principal.role == Role::Producer {
        return vec![
            "The vendors' records, queues, and the gateway's backups; ask its operators".into(),
        ];
    }
    let mut places = Vec::new();
    for source in &config.sources {
        places.push(source.config.describe_copies(&source.name));
    }
    if config.relay.is_some() {
        places.push("The relay's outbox, and the broker that it publishes to".into());
    }
    for name in config.vendors.keys() {
        places.push(format!("The records of the vendor `{name}`"));
    }
    if matches!(config.database, Database::Postgres(_)) {
        places
            .push("PostgreSQL's dead rows until they are vacuumed, and its write-ahead log".into());
    } else if !is_wal_empty {
        let place = "SQLite's write-ahead log, which is in use. A running gateway empties it once \
                     it is free; without one, run this again";
        places.push(place.into());
    }
    places.push("Backups and exports. After a restore, erase again".into());
    places.push("Notification IDs and operators' notes, if someone put the address in one".into());
    places
}
