//! Adds the addresses in a file to a tenant's suppression list.
//!
//! It is not an `Operation`, because it reads a file. So it checks the caller's role itself.

use std::io::Read;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::edit::NO_COUNTRY_CODE;
use crate::{
    intake::file::{
        FileError,
        suppressions::{self, ListedAddresses, SuppressionRow},
    },
    ledger::{AuditEntry, Publish, ResourceKind, Suppression},
    model::{ListName, SuppressionReason, Tenant, lacks_country_code},
    ops::{
        EndpointSpec, OpError, Ops, Result, parameters::parse_enum,
        principal::PRODUCERS_AND_OPERATORS,
    },
    providers::storable_text,
};

const ROWS_PER_COMMIT: usize = 1000;
const MAX_PROBLEMS: usize = 1000;
const NOTE_LIMIT: usize = 2000;
const UNREADABLE_DATE: &str =
    "Some dates could not be read, so those entries count from today. Write a date as 2031-01-31.";

#[derive(Clone, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct ImportSuppressions {
    /// The reason for each row that gives none [default: manual]
    #[arg(long, value_parser = parse_enum::<SuppressionReason>)]
    pub reason: Option<SuppressionReason>,
    /// For each row that names no mailing list, stop only this list [default: every message]
    #[arg(long, value_name = "NAME")]
    pub list: Option<ListName>,
    /// The column of addresses, if it is not called address, email, phone or the like
    #[arg(long, value_name = "NAME")]
    pub column: Option<String>,
    /// Where the file came from
    #[arg(long, value_name = "TEXT")]
    pub note: Option<String>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct ImportReport {
    pub added: u64,
    /// How many addresses were on the list already.
    pub duplicates: u64,
    /// How many rows could not be used.
    pub rejected: u64,
    /// The first 1,000 of those rows.
    pub problems: Vec<ImportProblem>,
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct ImportProblem {
    pub line: u64,
    pub detail: String,
}

impl ImportReport {
    pub fn summary(&self) -> String {
        format!(
            "{} added, {} already there, {} refused.",
            self.added, self.duplicates, self.rejected
        )
    }

    fn reject(&mut self, line: u64, detail: String) {
        self.rejected += 1;
        if self.problems.len() < MAX_PROBLEMS {
            self.problems.push(ImportProblem { line, detail: storable_text(&detail, NOTE_LIMIT) });
        }
    }

    fn warn(&mut self, warning: &str) {
        if !self.warnings.iter().any(|earlier| earlier == warning) {
            self.warnings.push(warning.into());
        }
    }
}

impl ImportSuppressions {
    pub fn endpoint() -> EndpointSpec {
        EndpointSpec::post(
            "/v1/suppressions/import",
            "Suppress every address in a file",
            PRODUCERS_AND_OPERATORS,
        )
    }

    /// A bad row is reported, and the others go in.
    pub async fn run(&self, ops: &Ops, file: impl Read + Send + 'static) -> Result<ImportReport> {
        ops.principal.require_role(Self::endpoint().roles)?;
        let tenant = ops.only_tenant()?;
        let mut audit_entry = Some(AuditEntry {
            tenant: Some(tenant.clone()),
            detail: Some("from a file".into()),
            ..ops.audit_entry("suppress", ResourceKind::Recipient, self.note.as_ref())?
        });
        let mut report = ImportReport::default();
        let mut batches = read_in_batches(file, self.column.clone());
        while let Some(batch) = batches.recv().await {
            let rows = batch.map_err(|error| {
                OpError::Invalid(format!(
                    "the file cannot be read: {error}. Addresses added before that: {}",
                    report.added
                ))
            })?;
            let mut entries = Vec::new();
            for SuppressionRow { line, entry } in rows {
                match entry.and_then(|row| self.entries(ops, tenant, row, &mut report)) {
                    Ok(mut of_row) => entries.append(&mut of_row),
                    Err(why) => report.reject(line, why),
                }
            }
            let count = entries.len() as u64;
            let added = ops
                .ledger
                .add_suppressions(entries, Publish::No, audit_entry.as_ref())
                .await?
                .len() as u64;
            if added > 0 {
                audit_entry = None;
            }
            report.added += added;
            report.duplicates += count - added;
            ops.ledger.let_others_write().await;
        }
        Ok(report)
    }

    fn entries(
        &self,
        ops: &Ops,
        tenant: &Tenant,
        row: ListedAddresses,
        report: &mut ImportReport,
    ) -> Result<Vec<Suppression>, String> {
        if row.tenant.is_some_and(|named| named != tenant.as_str()) {
            return Err(format!(
                "it is for a tenant other than `{tenant}`; import it there, or remove the column `tenant`"
            ));
        }
        if row.has_unreadable_date {
            report.warn(UNREADABLE_DATE);
        }
        if row.addresses.iter().any(|to| lacks_country_code(to, ops.config.policies.default_region))
        {
            report.warn(NO_COUNTRY_CODE);
        }
        let reason = row.reason.or(self.reason).unwrap_or(SuppressionReason::Manual);
        let entry = |address: &String| {
            let entry = ops.ledger.new_suppression(tenant, address, reason);
            Suppression {
                list: row.list.clone().or(self.list.clone()),
                since: row.since.unwrap_or(entry.since),
                added_by: Some(ops.actor().0),
                note: row.note.as_deref().map(|note| storable_text(note, NOTE_LIMIT)),
                ..entry
            }
        };
        Ok(row.addresses.iter().map(entry).collect())
    }
}

/// Reads the file on a blocking thread, which waits whenever the receiver falls behind.
fn read_in_batches(
    file: impl Read + Send + 'static,
    column: Option<String>,
) -> mpsc::Receiver<Result<Vec<SuppressionRow>, FileError>> {
    let (sender, receiver) = mpsc::channel(2);
    tokio::task::spawn_blocking(move || {
        let mut rows = match suppressions::read(file, column.as_deref()) {
            Ok(rows) => rows.peekable(),
            Err(error) => return drop(sender.blocking_send(Err(error))),
        };
        while rows.peek().is_some()
            && sender.blocking_send(rows.by_ref().take(ROWS_PER_COMMIT).collect()).is_ok()
        {}
    });
    receiver
}
