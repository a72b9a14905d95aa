//! The replays that wait for a second operator. A decided one is only in the action log.

use serde_json::Value;

use super::{
    About, Deed, Page, Result,
    rows::json,
    store::{Row, Sql, Store, Transaction},
};
use crate::model::{Actor, Tenant, Time};

#[derive(Clone)]
pub struct Approval {
    pub number: i64,
    pub subject: About,
    pub tenant: Tenant,
    pub id: String,
    pub requested_by: Actor,
    pub requested_at: Time,
    /// The replay's parameters.
    pub request: Value,
}

#[derive(Default)]
pub struct ApprovalFilter {
    pub number: Option<i64>,
    pub tenant: Option<Tenant>,
    pub requested_by: Option<String>,
    pub subject: Option<About>,
    pub id: Option<String>,
}

const APPROVAL: &str = "number, subject, tenant, id, requested_by, requested_at, request";

impl Store {
    /// Returns the request that stands for the deed's subject, which may be an earlier one.
    pub async fn ask_approval(&self, deed: &Deed, request: &Value) -> Result<Approval> {
        let about = |sql: String| {
            Sql::new(sql)
                .bind(deed.subject.to_string())
                .bind(deed.tenant.as_ref())
                .bind(deed.id.as_ref())
        };
        let mut transaction = self.begin().await?;
        let insert = about(
            "INSERT INTO approvals (subject, tenant, id, requested_by, requested_at, request)
             VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING"
                .into(),
        );
        let insert = insert.bind(&deed.by.0).bind(transaction.now).bind(json(request));
        let is_new = transaction.execute(insert).await? > 0;
        transaction.log(is_new.then_some(deed)).await?;
        let select = about(format!(
            "SELECT {APPROVAL} FROM approvals WHERE subject = $1 AND tenant = $2 AND id = $3"
        ));
        let standing = transaction.all(select).await?.pop().ok_or(sqlx::Error::RowNotFound)?;
        transaction.commit().await.and_then(|()| approval(&standing))
    }

    pub async fn approvals(
        &self,
        filter: &ApprovalFilter,
        before: Option<i64>,
        limit: u32,
    ) -> Result<Page<Approval>> {
        let sql = Sql::new(format!("SELECT {APPROVAL} FROM approvals WHERE true"))
            .and("number = ?", filter.number)
            .and("number < ?", before)
            .and("tenant = ?", filter.tenant.as_ref())
            .and("requested_by = ?", filter.requested_by.as_ref())
            .and("subject = ?", filter.subject.map(|it| it.to_string()))
            .and("id = ?", filter.id.as_ref())
            .push(" ORDER BY number DESC")
            .limit(limit as usize + 1);
        Ok(Page::of(
            self.all(sql).await?.iter().map(approval).collect::<Result<_>>()?,
            limit,
            |it| it.number,
        ))
    }

    pub async fn count_approvals(&self) -> Result<u64> {
        self.one(Sql::new("SELECT count(*) FROM approvals")).await?.count(0)
    }

    /// Rejects or drops a request. True for the one caller that decides it.
    pub async fn decide_approval(&self, number: i64, deed: &Deed) -> Result<bool> {
        let mut transaction = self.begin().await?;
        let was_open = transaction.take_request(number).await?;
        transaction.log(was_open.then_some(deed)).await?;
        transaction.commit().await.map(|()| was_open)
    }
}

impl Transaction<'_> {
    /// Removes a request, with any correction that it holds. False if it was not waiting.
    pub(super) async fn take_request(&mut self, number: i64) -> Result<bool> {
        let delete = Sql::new("DELETE FROM approvals WHERE number = $1").bind(number);
        let was_waiting = self.execute(delete).await? > 0;
        if was_waiting {
            self.note_erasure().await?;
        }
        Ok(was_waiting)
    }

    /// Drops the request for a replay of what `cause` was done to, if one waits, and logs that.
    /// Returns its number.
    pub(super) async fn drop_request(&mut self, cause: &Deed) -> Result<Option<i64>> {
        let delete = Sql::new(
            "DELETE FROM approvals WHERE subject = $1 AND tenant = $2 AND id = $3
             RETURNING number, requested_by",
        );
        let delete = delete.bind(cause.subject.to_string()).bind(cause.tenant.as_ref());
        let Some(row) = self.all(delete.bind(cause.id.as_ref())).await?.pop() else {
            return Ok(None);
        };
        let (number, requested_by): (i64, String) = (row.get(0)?, row.get(1)?);
        let detail = Some(format!("request {number} by {requested_by}"));
        self.append_to_log(&[&Deed { action: "drop".into(), detail, ..cause.clone() }]).await?;
        self.note_erasure().await?;
        Ok(Some(number))
    }
}

fn approval(row: &Row) -> Result<Approval> {
    Ok(Approval {
        number: row.get(0)?,
        subject: row.parsed(1)?,
        tenant: row.parsed(2)?,
        id: row.get(3)?,
        requested_by: Actor(row.get(4)?),
        requested_at: row.time(5)?,
        request: row.json(6)?,
    })
}
