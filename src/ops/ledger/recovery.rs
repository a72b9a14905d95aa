//! The recovery of a ledger that was restored from a backup.
//!
//! A restored ledger has lost the calls made in the data-loss window, between the backup and the
//! restore. `StartRecovery` puts in doubt each open notification that may have been sent in that
//! window. Until `EndRecovery`, each new ID is in doubt too, because its producer may be submitting
//! a notification that was sent and then lost.

use std::{collections::BTreeMap, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::recovery_waits::describe_routes;
use crate::{
    config::parse_duration,
    ledger::{AuditEntry, Ledger, LedgerMode, ResourceKind},
    model::{DataLossWindow, Input, RouteName, Seq, Time},
    ops::{
        context::Ops,
        error::{OpError, Result},
        operation::{EndpointSpec, Operation},
        principal::{OPERATORS, STAFF},
    },
};

/// The data-loss window starts this much earlier than the backup, because a transaction that the
/// backup just missed began a little before the backup did.
const WINDOW_MARGIN: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct LedgerStatus {
    #[serde(flatten)]
    pub mode: LedgerMode,
    /// The status in words.
    pub text: String,
}

impl From<LedgerMode> for LedgerStatus {
    fn from(mode: LedgerMode) -> Self {
        let text = match mode.ensure_writable() {
            Err(why) => format!("The ledger is read-only: {why}."),
            Ok(None) => "The ledger is live.".into(),
            Ok(Some(_)) if mode.is_marking() => String::from(
                "`didsend ledger restored` has not finished, and no call is made until it does. If \
                 it was cut off, run it again.",
            ),
            Ok(Some(DataLossWindow { since, until })) => format!(
                "The ledger is recovering from the loss of its records between {since} and \
                 {until}. A message that is submitted now may already have been sent in that \
                 period. Once every producer has resubmitted its messages from that period, run \
                 `didsend ledger recovered`."
            ),
        };
        Self { mode, text }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct GetLedgerStatus {}

impl Operation for GetLedgerStatus {
    type Output = LedgerStatus;

    fn endpoint() -> EndpointSpec {
        EndpointSpec::get("/v1/ledger", "Say whether the ledger is live, or in a recovery", STAFF)
    }

    async fn run(self, ops: &Ops) -> Result<LedgerStatus> {
        Ok(ops.ledger.mode().await?.into())
    }
}

/// The parameters of `didsend ledger restored`.
#[derive(clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct StartRecovery {
    /// When the backup began: an RFC 3339 time, or a duration such as 2h for two hours ago
    /// [default: the time that the ledger shows]
    #[arg(long, value_name = "WHEN")]
    pub since: Option<String>,
    /// What happened
    #[arg(long, value_name = "TEXT")]
    pub note: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Recovery")]
pub struct RecoveryReport {
    /// How many open notifications were put in doubt.
    pub doubted: u64,
    /// How many could not be read. Each is put in doubt when it is put back or repaired.
    #[serde(default)]
    pub unreadable: u64,
    /// For each route, what happens to its new messages during the recovery, in words.
    #[serde(default)]
    pub new_messages: BTreeMap<RouteName, String>,
    #[serde(flatten)]
    pub status: LedgerStatus,
}

impl Operation for StartRecovery {
    type Output = RecoveryReport;

    fn endpoint() -> EndpointSpec {
        EndpointSpec::post(
            "/v1/ledger/restored",
            "Start the recovery of a ledger that has lost its latest commits",
            OPERATORS,
        )
    }

    async fn run(self, ops: &Ops) -> Result<RecoveryReport> {
        ops.require_all_tenants("a recovery")?;
        let ledger = &ops.ledger;
        let mode = ledger.mode().await?;
        let window = self.data_loss_window(ledger, &mode).await?;
        let audit_entry = AuditEntry {
            detail: Some(format!("since {}", window.since)),
            ..ops.audit_entry("restored", ResourceKind::Ledger, self.note.as_ref())?
        };
        // No call is made while the ledger is in this mode.
        let marking = LedgerMode::Marking(window);
        ledger.change_mode(&mode, &marking, Some(&audit_entry)).await?;
        let (doubted, unreadable) = put_in_doubt(ledger, window).await?;
        let recovering = LedgerMode::Recovering(window);
        ledger.change_mode(&marking, &recovering, None).await?;
        let new_messages = describe_routes(&ops.config.policies, window);
        Ok(RecoveryReport { doubted, unreadable, new_messages, status: recovering.into() })
    }
}

impl StartRecovery {
    /// The window ends now. It starts at `--since` or at the time that the ledger's mode records,
    /// whichever is earlier. With neither, it starts when the last notification arrived.
    async fn data_loss_window(&self, ledger: &Ledger, mode: &LedgerMode) -> Result<DataLossWindow> {
        let now = ledger.now();
        let given = self.since.as_ref().map(|text| parse_since(text, now)).transpose()?;
        let since = match given.into_iter().chain(mode.data_lost_since()).min() {
            Some(since) => since,
            None => ledger.last_intake().await?.ok_or_else(|| {
                OpError::Invalid(
                    "the ledger is empty, so didsend cannot tell when its lost records begin; give \
                     that time with --since"
                        .into(),
                )
            })?,
        };
        Ok(DataLossWindow { since: since - WINDOW_MARGIN, until: now })
    }
}

/// Parses a past time, or a duration that means that long ago.
fn parse_since(text: &str, now: Time) -> Result<Time> {
    let time = match text.parse::<Time>() {
        Ok(time) => Some(time),
        Err(_) => parse_duration(text).ok().map(|ago| now - ago),
    };
    match time {
        Some(time) if time <= now => Ok(time),
        _ => Err(OpError::Invalid(
            "`since` must be a past time with its zone, as in 2031-01-31T09:00:00Z, or a duration \
             such as 2h"
                .into(),
        )),
    }
}

/// Puts in doubt each notification that may have been sent in `window`. Returns how many those are,
/// and how many could not be read.
async fn put_in_doubt(ledger: &Ledger, window: DataLossWindow) -> Result<(u64, u64)> {
    let (mut doubted, mut unreadable) = (0, 0);
    let mut before = Seq(i64::MAX);
    loop {
        let page = ledger.scan_open(before).await?;
        let Some(oldest) = page.last() else { return Ok((doubted, unreadable)) };
        before = oldest.seq;
        // Applying the input to an unreadable row sets that row aside. It is then put in doubt when
        // it is put back or repaired.
        let seqs: Vec<_> = page
            .iter()
            .filter(|row| {
                row.record.as_ref().is_none_or(|record| record.may_have_been_sent_in(window))
            })
            .map(|row| row.seq)
            .collect();
        let changed = ledger.apply_to_all(&seqs, &Input::LedgerRestored(window)).await?.len();
        doubted += changed as u64;
        unreadable += (seqs.len() - changed) as u64;
    }
}

/// A notification that is put back after the recovery would not be put in doubt, and could be sent
/// twice. So each must be put back first.
async fn put_all_back(ledger: &Ledger) -> Result<()> {
    let mut after = Seq(0);
    while let Some(seq) = ledger.rows_set_aside(after, 1).await?.pop() {
        if ledger.put_back(seq).await?.is_none() {
            return Err(OpError::Refused(
                "the recovery cannot end while a notification is unreadable, because that one \
                 could later be sent twice; `didsend ledger verify` names it, and \
                 runbooks/unreadable-row.md says what to do"
                    .into(),
            ));
        }
        after = seq;
    }
    Ok(())
}

/// The parameters of `didsend ledger recovered`.
#[derive(clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct EndRecovery {
    /// How you know that every producer has resubmitted its messages from the lost period
    #[arg(long, value_name = "TEXT")]
    pub note: String,
}

impl Operation for EndRecovery {
    type Output = LedgerStatus;

    fn endpoint() -> EndpointSpec {
        EndpointSpec::post(
            "/v1/ledger/recovered",
            "End a recovery, so that new notifications are no longer treated as possibly sent",
            OPERATORS,
        )
    }

    async fn run(self, ops: &Ops) -> Result<LedgerStatus> {
        ops.require_all_tenants("a recovery")?;
        let audit_entry = ops.audit_entry("recovered", ResourceKind::Ledger, Some(&self.note))?;
        let mode = ops.ledger.mode().await?;
        if !matches!(mode, LedgerMode::Recovering(_)) {
            return Err(OpError::Refused(format!(
                "there is no recovery to end. {}",
                LedgerStatus::from(mode).text
            )));
        }
        put_all_back(&ops.ledger).await?;
        ops.ledger.change_mode(&mode, &LedgerMode::Live, Some(&audit_entry)).await?;
        Ok(LedgerMode::Live.into())
    }
}
