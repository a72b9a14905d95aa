//! Removes one person's data.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    config::SourceKind,
    ledger::{About, ApprovalFilter, ArchiveFilter, Database, Deed, Filter, Ledger},
    model::{Evidence, NotificationId, Record, Seq, canonical_address, mask, mentions},
    ops::{
        OPERATORS, Offering, OpError, Operation, Ops, Result,
        archive::Archive,
        resource::{LARGEST_PAGE, Subject},
    },
};

#[derive(Clone, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Erase {
    /// The person's address or number, however it was spelled
    #[arg(long, value_name = "ADDRESS")]
    pub to: String,
    /// Why, such as the number of their request
    #[arg(long, value_name = "TEXT")]
    pub note: Option<String>,
    /// Only say what would be done
    #[arg(long)]
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Erased {
    /// The notifications whose recipient, content, labels, requests and replies go now.
    pub erased: u64,
    /// How many open ones get no further call.
    pub stopped: u64,
    /// Those that keep their data until their doubt or their call is settled.
    pub waiting: Vec<NotificationId>,
    /// Those whose stored state cannot be read. They keep their data until they are repaired.
    #[serde(default)]
    pub unreadable: Vec<String>,
    /// The archive entries and requests for approval that name the person.
    pub archive_entries: Vec<i64>,
    pub approvals: Vec<i64>,
    /// Where else the data may be.
    pub out_of_reach: Vec<String>,
}

impl Operation for Erase {
    type Answer = Erased;

    fn offering() -> Offering {
        Offering::post(
            "/v1/erasures",
            "Stop one person's notifications, and remove their data",
            OPERATORS,
        )
    }

    async fn run(self, ops: &Ops) -> Result<Erased> {
        let address = canonical_address(&self.to);
        if address.is_empty() {
            return Err(OpError::Invalid("`to` must be an address or a number".into()));
        }
        let deed = Deed {
            id: Some(mask(&self.to)),
            ..ops.deed("erase", About::Recipient, self.note.as_ref())?
        };
        let (ledger, mut erased) = (&ops.ledger, Erased::default());
        let filter =
            Filter { tenant: ops.tenant.clone(), to: Some(self.to.clone()), ..Filter::default() };
        if self.dry_run {
            self.notifications(ops, &filter, &mut erased).await?;
        } else {
            ledger.log(&deed).await?;
            // Large e-mails take many commits, and none of them may be sent meanwhile.
            let erasing = self.notifications(ops, &filter, &mut erased);
            ledger.fence_matches(&filter, |_| erasing).await??;
            ledger.remove_lapsed_fences().await?;
        }
        self.archive(ops, &address, &deed, &mut erased).await?;
        self.approvals(ops, &address, &deed, &mut erased).await?;
        let is_flushed = self.dry_run || ledger.flush_erased().await?;
        Ok(Erased { out_of_reach: out_of_reach(ops, is_flushed), ..erased })
    }
}

impl Erase {
    /// Oldest first, so that it also comes to a replay that is made meanwhile.
    async fn notifications(&self, ops: &Ops, filter: &Filter, erased: &mut Erased) -> Result<()> {
        let mut after = Seq(0);
        loop {
            let rows = ops.ledger.matches(filter, after).await?;
            let Some(last) = rows.last() else { break };
            after = last.seq;
            for batch in Ledger::batches(rows, |row| row.size) {
                let mut records = Vec::new();
                for row in batch {
                    match row.record {
                        Some(record) => records.push(record),
                        None => erased.unreadable.push(row.id),
                    }
                }
                erased.stopped += records.iter().filter(|it| it.can_be_stopped()).count() as u64;
                for record in self.mark(ops, records).await? {
                    if record.is_erased() {
                        erased.erased += 1;
                    } else {
                        erased.waiting.push(record.id);
                    }
                }
            }
        }
        erased.waiting.reverse();
        Ok(())
    }

    /// Returns the records as they are afterwards, or would be.
    async fn mark(&self, ops: &Ops, mut records: Vec<Record>) -> Result<Vec<Record>> {
        let evidence = Evidence::Erase { by: ops.actor() };
        if self.dry_run {
            for record in &mut records {
                record.apply(&evidence, &ops.config.policies, ops.ledger.now());
            }
            return Ok(records);
        }
        let seqs: Vec<_> = records.iter().map(|record| record.seq).collect();
        let changed = ops.ledger.tell(&seqs, &evidence).await?;
        ops.ledger.let_others_write().await;
        Ok(changed.into_iter().map(|it| Arc::unwrap_or_clone(it.record)).collect())
    }

    /// Poison has no fields to go by, so its bytes are searched.
    async fn archive(
        &self,
        ops: &Ops,
        address: &str,
        deed: &Deed,
        erased: &mut Erased,
    ) -> Result<()> {
        let filter = ArchiveFilter { tenant: ops.tenant.clone(), ..Default::default() };
        let mut cursor = Some(i64::MAX);
        while cursor.is_some() {
            let page = ops.ledger.archived(&filter, cursor, LARGEST_PAGE).await?;
            let mut found = Vec::new();
            for entry in page.items.iter().filter(|entry| !entry.erased) {
                let bytes = ops.ledger.archived_bytes(entry).await?.unwrap_or_default();
                if !mentions(&String::from_utf8_lossy(&bytes), address) {
                    continue;
                }
                erased.archive_entries.push(entry.number);
                found.push((entry.number, entry.size));
                if self.dry_run {
                    let deed = Archive::brief(entry).deed(ops, "erase", About::Archive, None)?;
                    erased.approvals.extend(ops.waiting_request(&deed).await?);
                }
            }
            if !self.dry_run {
                erased.approvals.extend(ops.ledger.erase_entries(&found, None, Some(deed)).await?);
            }
            cursor = page.next;
        }
        Ok(())
    }

    /// A correction can name the person even if its archive entry does not.
    async fn approvals(
        &self,
        Ops { ledger, tenant, .. }: &Ops,
        address: &str,
        deed: &Deed,
        erased: &mut Erased,
    ) -> Result<()> {
        // Each may hold 5 MiB.
        const AT_ONCE: u32 = 4;
        let filter = ApprovalFilter {
            tenant: tenant.clone(),
            subject: Some(About::Archive),
            ..Default::default()
        };
        let mut cursor = Some(i64::MAX);
        while cursor.is_some() {
            let page = ledger.approvals(&filter, cursor, AT_ONCE).await?;
            for approval in page.items {
                let correction = approval.request["payload"].as_str().unwrap_or_default();
                if !mentions(correction, address) || erased.approvals.contains(&approval.number) {
                    continue;
                }
                erased.approvals.push(approval.number);
                if !self.dry_run {
                    let detail = Some(format!("request {}", approval.number));
                    let deed = Deed { action: "drop".into(), detail, ..deed.clone() };
                    ledger.decide_approval(approval.number, &deed).await?;
                }
            }
            cursor = page.next;
        }
        Ok(())
    }
}

fn out_of_reach(Ops { config, .. }: &Ops, is_flushed: bool) -> Vec<String> {
    let mut places = Vec::new();
    for source in &config.sources {
        let name = &source.name;
        places.push(match &source.kind {
            SourceKind::Amqp(queue) if queue.outbox.is_some() => {
                format!("The broker's queue and the outbox of the source `{name}`")
            }
            SourceKind::Amqp(_) => {
                format!("The broker's queue for the source `{name}`, and any outbox that feeds it")
            }
            SourceKind::Outbox { .. } => {
                format!("The outbox of the source `{name}`, from which a rewind brings it back")
            }
        });
    }
    places.extend(
        config
            .relay
            .as_ref()
            .map(|_| "The relay's outbox, and the broker that it publishes to".into()),
    );
    places.extend(config.vendors.keys().map(|name| format!("The records of the vendor `{name}`")));
    places.extend(match config.database {
        Database::Postgres(_) => {
            Some("PostgreSQL's dead rows until they are vacuumed, and its write-ahead log".into())
        }
        _ => (!is_flushed).then(|| {
            "SQLite's write-ahead log, which is in use. A running gateway empties it once it is free; without one, run this again".into()
        }),
    });
    places.push("Backups and exports. After a restore, erase again".into());
    places.push("IDs and operators' notes, if someone put the address in one".into());
    places
}
