//! Removes one person's data.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{OPERATORS, Offering, OpError, Operation, Ops, Result, subject::LARGEST_PAGE};
use crate::{
    config::SourceKind,
    ledger::{About, ApprovalFilter, ArchiveFilter, Database, Deed, Filter},
    model::{Evidence, NotificationId, Seq, canonical_address, mask, mentions},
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
        if !self.dry_run {
            ops.ledger.log(&deed).await?;
        }
        let mut erased = Erased::default();
        // A replay may add a row while the others are being marked.
        let mut seen = None;
        while let Some(newest) = self.notifications(ops, seen, &mut erased).await? {
            seen = Some(newest);
        }
        self.archive(ops, &address, &mut erased).await?;
        self.approvals(ops, &address, deed, &mut erased).await?;
        let is_flushed = self.dry_run || ops.ledger.flush_erased().await?;
        Ok(Erased { out_of_reach: out_of_reach(ops, is_flushed), ..erased })
    }
}

impl Erase {
    /// Takes the rows that are newer than `seen`, and returns the newest.
    async fn notifications(
        &self,
        ops: &Ops,
        seen: Option<Seq>,
        erased: &mut Erased,
    ) -> Result<Option<Seq>> {
        let mut newest = None;
        let filter =
            Filter { tenant: ops.tenant.clone(), to: Some(self.to.clone()), ..Filter::default() };
        let (evidence, mut cursor) = (Evidence::Erase { by: ops.actor() }, Some(i64::MAX));
        while cursor.is_some() {
            let page = ops.ledger.page(&filter, cursor, LARGEST_PAGE).await?;
            let mut records: Vec<_> = page
                .items
                .into_iter()
                .map(|it| it.record)
                .filter(|it| Some(it.seq) > seen)
                .collect();
            newest = newest.or(records.first().map(|it| it.seq));
            erased.stopped += records.iter().filter(|it| it.can_be_stopped()).count() as u64;
            if self.dry_run {
                records.iter_mut().for_each(|it| {
                    drop(it.apply(&evidence, &ops.config.policies, ops.ledger.now()))
                });
            } else {
                let seqs: Vec<_> = records.iter().map(|it| it.seq).collect();
                records = ops
                    .ledger
                    .tell(&seqs, &evidence)
                    .await?
                    .into_iter()
                    .map(|it| std::sync::Arc::unwrap_or_clone(it.record))
                    .collect();
            }
            erased.erased += records.iter().filter(|it| it.is_erased()).count() as u64;
            erased.waiting.extend(records.into_iter().filter(|it| !it.is_erased()).map(|it| it.id));
            cursor = page.next;
        }
        Ok(newest)
    }

    /// Poison has no fields to go by, so its bytes are searched.
    async fn archive(
        &self,
        Ops { ledger, tenant, .. }: &Ops,
        address: &str,
        erased: &mut Erased,
    ) -> Result<()> {
        let (filter, mut cursor) =
            (ArchiveFilter { tenant: tenant.clone(), ..Default::default() }, Some(i64::MAX));
        while cursor.is_some() {
            let page = ledger.archived(&filter, cursor, LARGEST_PAGE).await?;
            for entry in page.items.iter().filter(|entry| !entry.erased) {
                let bytes = ledger.archived_bytes(entry).await?.unwrap_or_default();
                if mentions(&String::from_utf8_lossy(&bytes), address) {
                    erased.archive_entries.push(entry.number);
                    if !self.dry_run {
                        ledger.erase_entry(entry).await?;
                    }
                }
            }
            cursor = page.next;
        }
        Ok(())
    }

    async fn approvals(
        &self,
        Ops { ledger, tenant, .. }: &Ops,
        address: &str,
        deed: Deed,
        erased: &mut Erased,
    ) -> Result<()> {
        const AT_ONCE: u32 = 20;
        let (filter, mut cursor) =
            (ApprovalFilter { tenant: tenant.clone(), ..Default::default() }, Some(i64::MAX));
        while cursor.is_some() {
            let page = ledger.approvals(&filter, cursor, AT_ONCE).await?;
            for approval in page.items {
                if approval.request["payload"].as_str().is_some_and(|text| mentions(text, address))
                {
                    erased.approvals.push(approval.number);
                    let deed = Deed {
                        action: "drop".into(),
                        detail: Some(format!("request {}", approval.number)),
                        ..deed.clone()
                    };
                    if !self.dry_run {
                        ledger.decide_approval(approval.number, &deed).await?;
                    }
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
            "SQLite's write-ahead log, which is in use; run this again to empty it".into()
        }),
    });
    places.push("Backups and exports. After a restore, erase again".into());
    places.push("IDs and operators' notes, if someone put the address in one".into());
    places
}
