//! The replays that wait for a second operator's approval. Once a request is decided, only the
//! audit log records it.

use serde_json::Value;

use crate::{
    ledger::{
        audit_entry::{AuditEntry, ResourceKind},
        encoding::json,
        error::Result,
        query::ResultPage,
        store::{Sql, SqlRow, Store, Transaction},
    },
    model::{Actor, Tenant, Time},
};

/// The columns that [`read_request`] reads.
const APPROVAL: &str = "number, subject, tenant, id, requested_by, requested_at, request";

#[derive(Clone)]
pub struct ApprovalRequest {
    pub number: i64,
    pub subject: ResourceKind,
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
    pub subject: Option<ResourceKind>,
    pub id: Option<String>,
}

impl Store {
    /// Stores a request to replay the audit entry's subject, unless one is already waiting. Returns
    /// the request that is waiting now.
    pub async fn request_approval(
        &self,
        audit_entry: &AuditEntry,
        request: &Value,
    ) -> Result<ApprovalRequest> {
        let bind_subject = |sql: String| {
            Sql::new(sql)
                .bind(audit_entry.subject.to_string())
                .bind(audit_entry.tenant.as_ref())
                .bind(audit_entry.id.as_ref())
        };
        let mut transaction = self.begin().await?;
        let insert = bind_subject(
            "INSERT INTO approvals (subject, tenant, id, requested_by, requested_at, request)
             VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING"
                .into(),
        );
        let insert = insert.bind(&audit_entry.by.0).bind(transaction.now).bind(json(request));
        let is_new = transaction.execute(insert).await? > 0;
        if is_new {
            transaction.append_audit_entries([audit_entry]).await?;
        }
        let select = bind_subject(format!(
            "SELECT {APPROVAL} FROM approvals WHERE subject = $1 AND tenant = $2 AND id = $3"
        ));
        let waiting = transaction.fetch_all(select).await?.pop().ok_or(sqlx::Error::RowNotFound)?;
        transaction.commit().await?;
        read_request(&waiting)
    }

    /// Lists up to `limit` requests numbered below `before`, newest first.
    pub async fn list_approvals(
        &self,
        filter: &ApprovalFilter,
        before: Option<i64>,
        limit: u32,
    ) -> Result<ResultPage<ApprovalRequest>> {
        let sql = Sql::new(format!("SELECT {APPROVAL} FROM approvals WHERE true"))
            .and("number = ?", filter.number)
            .and("number < ?", before)
            .and("tenant = ?", filter.tenant.as_ref())
            .and("requested_by = ?", filter.requested_by.as_ref())
            .and("subject = ?", filter.subject.map(|subject| subject.to_string()))
            .and("id = ?", filter.id.as_ref())
            .push(" ORDER BY number DESC")
            .limit(limit as usize + 1);
        let requests =
            self.fetch_all(sql).await?.iter().map(read_request).collect::<Result<_>>()?;
        Ok(ResultPage::of(requests, limit, |request| request.number))
    }

    pub async fn count_approvals(&self) -> Result<u64> {
        self.fetch_one(Sql::new("SELECT count(*) FROM approvals")).await?.count(0)
    }

    /// Rejects or drops a request. If several callers race, only one of them gets true.
    pub async fn decide_approval(&self, number: i64, audit_entry: &AuditEntry) -> Result<bool> {
        let mut transaction = self.begin().await?;
        let was_waiting = transaction.delete_request(number).await?;
        if was_waiting {
            transaction.append_audit_entries([audit_entry]).await?;
        }
        transaction.commit().await.map(|()| was_waiting)
    }
}

impl Transaction<'_> {
    /// Deletes a request, with any corrected payload that it holds. False if it was not waiting.
    pub async fn delete_request(&mut self, number: i64) -> Result<bool> {
        let delete = Sql::new("DELETE FROM approvals WHERE number = $1").bind(number);
        let was_waiting = self.execute(delete).await? > 0;
        if was_waiting {
            self.record_erasure().await?;
        }
        Ok(was_waiting)
    }

    /// If a request to replay the subject of `cause` is waiting, drops it and logs that. Returns
    /// the request's number.
    pub async fn drop_request(&mut self, cause: &AuditEntry) -> Result<Option<i64>> {
        let delete = Sql::new(
            "DELETE FROM approvals WHERE subject = $1 AND tenant = $2 AND id = $3
             RETURNING number, requested_by",
        );
        let delete = delete.bind(cause.subject.to_string()).bind(cause.tenant.as_ref());
        let Some(row) = self.fetch_all(delete.bind(cause.id.as_ref())).await?.pop() else {
            return Ok(None);
        };
        let number: i64 = row.get(0)?;
        let requested_by: String = row.get(1)?;
        let detail = Some(format!("request {number} by {requested_by}"));
        self.insert_audit_entries(&[&AuditEntry {
            action: "drop".into(),
            detail,
            ..cause.clone()
        }])
        .await?;
        self.record_erasure().await?;
        Ok(Some(number))
    }
}

fn read_request(row: &SqlRow) -> Result<ApprovalRequest> {
    Ok(ApprovalRequest {
        number: row.get(0)?,
        subject: row.parsed(1)?,
        tenant: row.parsed(2)?,
        id: row.get(3)?,
        requested_by: Actor(row.get(4)?),
        requested_at: row.time(5)?,
        request: row.json(6)?,
    })
}
