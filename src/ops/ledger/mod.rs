//! Looking after the ledger as a whole.

use std::{collections::BTreeMap, path::Path, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    OPERATORS, Offering, OpError, Operation, Ops, Result, STAFF, parameters::Cursor,
    resource::LARGEST_PAGE,
};
use crate::{
    config::parse_duration,
    ledger::{About, Deed, Filter, Flaw, Standing, postgres_server::Server},
    model::{Evidence, Gap, NotificationId, Seq, State, Tenant, Time},
};

/// A transaction that a backup just missed began a little before it.
const MARGIN: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct LedgerStatus {
    #[serde(flatten)]
    pub standing: Standing,
    /// For people.
    pub text: String,
}

impl From<Standing> for LedgerStatus {
    fn from(standing: Standing) -> Self {
        let text = match standing.gap_if_live() {
            Err(why) => format!("It takes no writes: {why}."),
            Ok(None) => "The ledger is live.".into(),
            Ok(Some(_)) if standing.is_marking() => "`didsend ledger restored` has not finished, \
                                                     and no call is made until it does. If it was \
                                                     cut off, run it again."
                .into(),
            Ok(Some(Gap { since, until })) => format!(
                "The ledger is recovering what it forgot between {since} and {until}. Each new ID \
                 is in doubt for that time, until you run `didsend ledger recovered`."
            ),
        };
        Self { standing, text }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Status {}

impl Operation for Status {
    type Answer = LedgerStatus;

    fn offering() -> Offering {
        Offering::get("/v1/ledger", "Say whether the ledger is live, or in a recovery", STAFF)
    }

    async fn run(self, ops: &Ops) -> Result<LedgerStatus> {
        Ok(ops.ledger.standing().await?.into())
    }
}

#[derive(clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Restored {
    /// When the backup was begun, as an RFC 3339 time or as 2h for that long ago [default: what the ledger shows]
    #[arg(long, value_name = "WHEN")]
    pub since: Option<String>,
    /// What happened
    #[arg(long, value_name = "TEXT")]
    pub note: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Recovery {
    /// The open notifications that are now in doubt.
    pub doubted: u64,
    #[serde(flatten)]
    pub status: LedgerStatus,
}

impl Operation for Restored {
    type Answer = Recovery;

    fn offering() -> Offering {
        Offering::post(
            "/v1/ledger/restored",
            "Start the recovery of a ledger that has lost its latest commits",
            OPERATORS,
        )
    }

    async fn run(self, ops: &Ops) -> Result<Recovery> {
        ops.expect_every_tenant("a recovery")?;
        let (ledger, standing) = (&ops.ledger, ops.ledger.standing().await?);
        let gap = self.gap(ops, &standing).await?;
        let deed = Deed {
            detail: Some(format!("since {}", gap.since)),
            ..ops.deed("restored", About::Ledger, self.note.as_ref())?
        };
        ledger.change_standing(&standing, &Standing::Marking(gap), Some(&deed)).await?;
        let mut doubted = 0;
        // In this order, no row can move from a state that is yet to come into one that has been done.
        for state in [State::Sending, State::Unknown, State::Prepared, State::Pending] {
            let (filter, mut cursor) =
                (Filter { state: Some(state), ..Filter::default() }, Some(i64::MAX));
            while cursor.is_some() {
                let page = ledger.page(&filter, cursor, LARGEST_PAGE).await?;
                let records = page.items.iter().map(|it| &it.record);
                let seqs: Vec<_> =
                    records.filter(|it| it.may_have_gone_out_in(gap)).map(|it| it.seq).collect();
                doubted += ledger.tell(&seqs, &Evidence::Forgotten(gap)).await?.len() as u64;
                cursor = page.next;
            }
        }
        ledger.change_standing(&Standing::Marking(gap), &Standing::Recovering(gap), None).await?;
        Ok(Recovery { doubted, status: Standing::Recovering(gap).into() })
    }
}

impl Restored {
    async fn gap(&self, Ops { ledger, .. }: &Ops, standing: &Standing) -> Result<Gap> {
        let until = ledger.now();
        let parse = |text: &String| {
            let time =
                text.parse::<Time>().ok().or_else(|| Some(until - parse_duration(text).ok()?));
            time.filter(|time| *time <= until).ok_or_else(|| {
                OpError::Invalid(
                    "`since` must be a past time with its zone, as in 2031-01-31T09:00:00Z, or a \
                     duration such as 2h"
                        .into(),
                )
            })
        };
        let given = self.since.as_ref().map(parse).transpose()?;
        let since = match given.into_iter().chain(standing.forgetful_since()).min() {
            Some(since) => since,
            None => ledger.last_intake().await?.ok_or_else(|| {
                OpError::Invalid(
                    "the ledger is empty, and cannot tell how much it has forgotten; give --since"
                        .into(),
                )
            })?,
        };
        Ok(Gap { since: since - MARGIN, until })
    }
}

#[derive(clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Recovered {
    /// How you know that every producer has submitted the forgotten period again
    #[arg(long, value_name = "TEXT")]
    pub note: String,
}

impl Operation for Recovered {
    type Answer = LedgerStatus;

    fn offering() -> Offering {
        Offering::post(
            "/v1/ledger/recovered",
            "End a recovery, so that new IDs are no longer in doubt",
            OPERATORS,
        )
    }

    async fn run(self, ops: &Ops) -> Result<LedgerStatus> {
        ops.expect_every_tenant("a recovery")?;
        let deed = ops.deed("recovered", About::Ledger, Some(&self.note))?;
        match ops.ledger.standing().await? {
            standing @ Standing::Recovering(_) => {
                ops.ledger.change_standing(&standing, &Standing::Live, Some(&deed)).await?
            }
            other => {
                return Err(OpError::Refused(format!(
                    "there is no recovery to end. {}",
                    LedgerStatus::from(other).text
                )));
            }
        }
        Ok(Standing::Live.into())
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Verify {
    /// The last page's `next`.
    pub cursor: Option<Cursor>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Verified {
    pub checked: u64,
    pub flaws: Vec<Flaw>,
    pub next: Option<Cursor>,
}

impl Operation for Verify {
    type Answer = Verified;

    fn offering() -> Offering {
        Offering::get(
            "/v1/ledger/verify",
            "Check the promises over the whole ledger, a page at a time",
            STAFF,
        )
    }

    async fn run(self, ops: &Ops) -> Result<Verified> {
        ops.expect_every_tenant("`verify`")?;
        let (seqs, mut flaws) =
            ops.ledger.verify(Seq(self.cursor.map_or(i64::MIN, |it| it.0))).await?;
        if seqs.is_empty() {
            flaws = ops.ledger.verify_counts().await?;
        }
        Ok(Verified {
            checked: seqs.len() as u64,
            flaws,
            next: seqs.last().map(|last| Cursor(last.0)),
        })
    }
}

#[derive(clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Repair {
    /// The ID of a notification that cannot be read
    pub id: NotificationId,
    /// What happened to it. This stays in the history
    #[arg(long, value_name = "TEXT")]
    pub note: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Repaired {
    pub id: NotificationId,
    pub tenant: Tenant,
    pub state: State,
}

impl Operation for Repair {
    type Answer = Repaired;

    fn offering() -> Offering {
        let summary =
            "Rebuild a notification that cannot be read from its history, and never send it";
        Offering::post("/v1/ledger/repair", summary, OPERATORS)
    }

    async fn run(self, ops: &Ops) -> Result<Repaired> {
        let Self { id, note } = self;
        let mut rows = ops.ledger.rows_named(&id).await?;
        rows.retain(|row| ops.tenant.as_ref().is_none_or(|tenant| *tenant == row.tenant));
        if rows.is_empty() {
            return Err(OpError::NotFound(format!("no notification has the ID {:?}", id.as_str())));
        }
        let Some(row) = rows.into_iter().find(|row| !row.is_readable) else {
            let why = "nothing was changed: it can be read; to stop it, run `didsend cancel`";
            return Err(OpError::Refused(why.into()));
        };
        let deed = Deed {
            tenant: Some(row.tenant.clone()),
            id: Some(id.to_string()),
            ..ops.deed("repair", About::Notification, Some(&note))?
        };
        let state = ops.ledger.repair(&row, &deed).await?.state();
        Ok(Repaired { id, tenant: row.tenant, state })
    }
}

pub fn backup_offering() -> Offering {
    Offering::post("/v1/ledger/backup", "Download a backup of a SQLite ledger", OPERATORS)
}

impl Ops {
    pub async fn back_up(&self, to: &Path) -> Result<()> {
        self.who.expect(OPERATORS)?;
        self.expect_every_tenant("a backup")?;
        self.ledger.back_up(to).await?;
        // A backup must work where nothing can be written, so that is no failure.
        drop(self.ledger.log(&self.deed("backup", About::Ledger, None)?).await);
        Ok(())
    }

    /// Returns how many rows each table has.
    pub async fn copy(&self, to: &Server) -> Result<BTreeMap<String, u64>> {
        self.who.expect(OPERATORS)?;
        self.expect_every_tenant("a copy")?;
        let deed =
            Deed { detail: Some(format!("to {to}")), ..self.deed("copy", About::Ledger, None)? };
        Ok(self.ledger.copy_to(to, &deed).await?)
    }
}
