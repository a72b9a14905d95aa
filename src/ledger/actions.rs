//! The action log. An action is logged in the commit that carries it out.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Page, Result,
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
    pub(super) fn log<'d>(
        &mut self,
        deeds: impl IntoIterator<Item = &'d Deed>,
    ) -> impl Future<Output = Result<()>> {
        let now = self.now;
        let rows = deeds.into_iter().map(|it| {
row! {
            at: now, actor: &it.by.0, action: &it.action, subject: it.subject.to_string(),
            tenant: it.tenant.as_ref(), id: it.id.as_ref(), detail: it.detail.as_ref(), note: it.note.as_ref(),
        }
});
        self.insert("actions", rows.collect())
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
            };
            Ok(Logged { number: row.get(0)?, at: row.time(1)?, deed })
        };
        Ok(Page::of(self.all(sql).await?.iter().map(logged).collect::<Result<_>>()?, limit, |it| {
            it.number
        }))
    }
}
