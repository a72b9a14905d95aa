//! The action log. An action is logged in the commit that carries it out.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    LedgerError, Page, Result,
    store::{Row, Sql, Store, Transaction, row},
};
use crate::model::{Actor, Tenant, Time};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    clap::ValueEnum,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum About {
    Notification,
    Archive,
    Vendor,
    Recipient,
    Ledger,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Deed {
    pub by: Actor,
    pub action: String,
    pub subject: About,
    pub tenant: Option<Tenant>,
    /// A notification's ID, an archive entry's number, a vendor's name, or a masked recipient.
    pub id: Option<String>,
    pub detail: Option<String>,
    pub note: Option<String>,
    #[serde(skip)]
    pub on_request: OnRequest,
}

/// What an action does, in its own commit, to the request for a replay of its subject.
#[derive(Clone, Default)]
pub enum OnRequest {
    #[default]
    Nothing,
    /// The action is that replay. It is refused unless the request still waits.
    UseUp { number: i64, approval: Box<Deed> },
    /// The action says that its subject will not be sent.
    Drop,
}

impl Deed {
    /// Makes this the replay that request `number` asked for, and that `approval` allows.
    pub fn using_up_request(self, number: i64, approval: Self) -> Self {
        Self { on_request: OnRequest::UseUp { number, approval: approval.into() }, ..self }
    }

    pub fn dropping_request(self) -> Self {
        Self { on_request: OnRequest::Drop, ..self }
    }

    pub fn drops_request(&self) -> bool {
        matches!(self.on_request, OnRequest::Drop)
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Logged {
    pub number: i64,
    pub at: Time,
    #[serde(flatten)]
    pub deed: Deed,
}

#[derive(Default)]
pub struct LogFilter {
    pub by: Option<String>,
    pub action: Option<String>,
    pub subject: Option<About>,
    pub tenant: Option<Tenant>,
    pub id: Option<String>,
    pub before: Option<Time>,
    pub after: Option<Time>,
}

impl Transaction<'_> {
    /// Also uses up or drops the requests for approval that these actions decide. Returns
    /// [`LedgerError::Refused`] if a request that is to be used up has gone.
    pub(super) fn log<'d>(
        &mut self,
        deeds: impl IntoIterator<Item = &'d Deed>,
    ) -> impl Future<Output = Result<()>> {
        let deeds: Vec<_> = deeds.into_iter().collect();
        async move {
            let mut lines = Vec::new();
            for deed in deeds {
                match &deed.on_request {
                    OnRequest::Nothing => {}
                    OnRequest::Drop => drop(self.drop_request(deed).await?),
                    OnRequest::UseUp { number, approval } => {
                        if !self.take_request(*number).await? {
                            return Err(LedgerError::Refused(format!(
                                "request {number} has just been decided, so nothing was sent for \
                                 this approval; `didsend log` says how"
                            )));
                        }
                        lines.push(&**approval);
                    }
                }
                lines.push(deed);
            }
            self.append_to_log(&lines).await
        }
    }

    pub(super) async fn append_to_log(&mut self, deeds: &[&Deed]) -> Result<()> {
        let now = self.now;
        let mut rows = Vec::new();
        for deed in deeds {
            rows.push(row! {
                at: now,
                actor: &deed.by.0,
                action: &deed.action,
                subject: deed.subject.to_string(),
                tenant: deed.tenant.as_ref(),
                id: deed.id.as_ref(),
                detail: deed.detail.as_ref(),
                note: deed.note.as_ref(),
            });
        }
        self.insert("actions", rows.into_iter().collect()).await
    }
}

impl Store {
    /// For an action that takes many commits. It is logged before the first.
    pub async fn log(&self, deed: &Deed) -> Result<()> {
        let mut transaction = self.begin().await?;
        transaction.standing().await?.gap_if_live()?;
        transaction.log([deed]).await?;
        transaction.commit().await
    }

    pub async fn actions(
        &self,
        filter: &LogFilter,
        before: Option<i64>,
        limit: u32,
    ) -> Result<Page<Logged>> {
        let sql = Sql::new("SELECT number, at, actor, action, subject, tenant, id, detail, note FROM actions WHERE true")
.and("number < ?", before)
.and("actor = ?", filter.by.as_ref())
.and("action = ?", filter.action.as_ref())
.and("subject = ?", filter.subject.map(|it| it.to_string()))
.and("tenant = ?", filter.tenant.as_ref())
.and("id = ?", filter.id.as_ref())
.and("at <= ?", filter.before)
.and("at >= ?", filter.after)
.push(" ORDER BY number DESC").limit(limit as usize + 1);
        let logged = |row: &Row| {
            let deed = Deed {
                by: Actor(row.get(2)?),
                action: row.get(3)?,
                subject: row.parsed(4)?,
                tenant: row.optional(5)?,
                id: row.get(6)?,
                detail: row.get(7)?,
                note: row.get(8)?,
                on_request: OnRequest::Nothing,
            };
            Ok(Logged { number: row.get(0)?, at: row.time(1)?, deed })
        };
        Ok(Page::of(self.all(sql).await?.iter().map(logged).collect::<Result<_>>()?, limit, |it| {
            it.number
        }))
    }
}
