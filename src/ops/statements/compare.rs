//! The operation that compares the ledger with a statement.
//!
//! It is not an `Operation`, because it reads a file and streams its results. So it checks the
//! caller's role itself.

use std::io::Read;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    comparison::Comparison,
    read::read_in_batches,
    report::{DiscrepancyReporter, StatementSummary},
    scratch::ScratchDatabase,
    status_words::StatusWords,
};
use crate::{
    intake::file::statement::{COLUMNS, ColumnNames},
    ledger::{AuditEntry, ResourceKind},
    model::{Time, VendorName},
    ops::{
        context::Ops,
        error::{OpError, Result},
        operation::EndpointSpec,
        parameters::{NameValue, parse_time},
        principal::{OPERATORS, STAFF},
    },
    providers::{ExportLayout, KINDS, SMTP},
};

#[derive(Clone, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct CompareStatement {
    /// The vendor's name in the config
    pub vendor: VendorName,
    /// The export's own name for the column `reference`, `message_id`, `status`, `to` or `time`, as
    /// in "reference=Client Ref". Can be given more than once
    #[arg(long, value_name = "OURS=THEIRS")]
    #[serde(default)]
    pub column: Vec<NameValue>,
    /// What one of the export's statuses means, as in DELIVRD=delivered. The meanings are sent,
    /// delivered, undelivered, hard_bounce, soft_bounce, complaint, opt_out and refused. Can be
    /// given more than once
    #[arg(long, value_name = "WORD=MEANING")]
    #[serde(default)]
    pub status: Vec<NameValue>,
    /// Declare that the export lists every message that the vendor accepted from this RFC 3339
    /// time. With --apply, an UNKNOWN notification in that period that is not listed can then
    /// become FAILED
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub complete_from: Option<Time>,
    /// The end of the period for which the export is complete
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub complete_until: Option<Time>,
    /// Record the evidence in the ledger. There is no confirmation prompt
    #[arg(long)]
    #[serde(default)]
    pub apply: bool,
    /// Resolve an UNKNOWN notification as sent, in your name, if exactly one row has its recipient
    /// and time, and that row matches no other notification
    #[arg(long)]
    #[serde(default)]
    pub accept_hints: bool,
    /// Where the export came from
    #[arg(long, value_name = "TEXT")]
    pub note: Option<String>,
}

impl CompareStatement {
    pub fn endpoint() -> EndpointSpec {
        EndpointSpec::post(
            "/v1/vendors/{vendor}/statement",
            "Compare the ledger with a vendor's export. Only an operator may apply it",
            STAFF,
        )
    }

    /// Reads the statement from `file`, and passes each discrepancy to `reporter` as it is found.
    pub async fn run(
        &self,
        ops: &Ops,
        file: impl Read + Send + 'static,
        reporter: DiscrepancyReporter<'_>,
    ) -> Result<StatementSummary> {
        let changes_ledger = self.apply || self.accept_hints;
        ops.principal.require_role(if changes_ledger { OPERATORS } else { STAFF })?;
        ops.require_all_tenants("a statement")?;
        let vendor = ops.vendor(&self.vendor)?;
        let kind = KINDS.iter().find(|kind| kind.name == vendor.policy.identity.kind);
        let layout = kind.map_or(&ExportLayout::UNKNOWN, |kind| kind.export);
        let status_words = StatusWords::new(vendor.clone(), layout, &self.status)?;
        let period = self.complete_period(ops)?;
        let mut audit_entry = AuditEntry {
            id: Some(self.vendor.to_string()),
            ..ops.audit_entry("statement", ResourceKind::Vendor, self.note.as_ref())?
        };
        let mut comparison = Comparison {
            ops,
            vendor: &self.vendor,
            records_evidence: self.apply,
            status_words,
            scratch: ScratchDatabase::new().await?,
            reporter,
            summary: StatementSummary::default(),
            has_our_keys: false,
            has_unmatched_messages: false,
            sent_and_listed: 0,
            is_log: false,
            doubts: None,
        };

        let is_mail_server = vendor.policy.identity.kind == SMTP.name;
        let mut batches = read_in_batches(file, self.column_names(layout)?, is_mail_server);
        while let Some(batch) = batches.recv().await {
            comparison.match_lines(batch?).await?;
        }
        if changes_ledger {
            let mut detail = format!("rows read: {}", comparison.summary.rows);
            if let Some((from, until)) = period {
                detail += &format!(", complete from {from} until {until}");
            }
            audit_entry.detail = Some(detail);
            ops.ledger.append_audit_entry(&audit_entry).await?;
        }
        comparison.check_listed().await?;
        let findings = comparison.report_hints(self.note.as_deref()).await?;
        if comparison.is_log {
            let note = "A log can have gaps, so it never shows that a message was not sent.";
            comparison.summary.notes.push(note.into());
        } else {
            comparison.check_unlisted(period).await?;
        }
        // This comes last, or the notifications that it makes SENT would be reported as missing.
        comparison.finish_hints(&findings, self.accept_hints).await?;
        Ok(comparison.summary)
    }

    /// The start and end of the period for which the operator declares the statement complete.
    fn complete_period(&self, ops: &Ops) -> Result<Option<(Time, Time)>> {
        match (self.complete_from, self.complete_until) {
            (None, None) => Ok(None),
            (Some(from), Some(until)) if from < until && until <= ops.ledger.now() => {
                Ok(Some((from, until)))
            }
            _ => Err(OpError::Invalid(
                "give both --complete-from and --complete-until, in that order and in the past"
                    .into(),
            )),
        }
    }

    fn column_names(&self, layout: &ExportLayout) -> Result<ColumnNames> {
        let mut names = ColumnNames::of(layout);
        for NameValue((ours, theirs)) in &self.column {
            let normalized = ours.trim().to_lowercase().replace([' ', '-'], "_");
            let Some(index) = COLUMNS.iter().position(|column| *column == normalized) else {
                return Err(OpError::Invalid(format!(
                    "`{ours}` is not a column that didsend reads; write --column reference=NAME, \
                     message_id=NAME, status=NAME, to=NAME or time=NAME"
                )));
            };
            names.rename(index, theirs.trim());
        }
        Ok(names)
    }
}
