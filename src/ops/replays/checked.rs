//! The steps that every replay goes through: the rate limit, the checks, and a request for approval
//! if the config needs one.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::action::{ReplayAction, Replayed};
use crate::{
    ledger::AuditEntry,
    model::Authorization,
    ops::{
        context::Ops,
        error::{OpError, Result},
        parameters::validate_note,
        resource::{Action, ActionResult, Resource},
    },
};

/// The `Action` that runs a replay's checks, and then executes it or asks for approval.
#[derive(Clone, clap::Args, Serialize, Deserialize, JsonSchema)]
#[serde(transparent, bound = "")]
pub struct CheckedReplay<R: ReplayAction + clap::Args> {
    #[command(flatten)]
    pub replay: R,
}

impl<R: ReplayAction + clap::Args> Action<R::Resource> for CheckedReplay<R> {
    const NAME: &str = "replay";
    const SUMMARY: &str = R::SUMMARY;

    async fn dry_run(&self, ops: &Ops, stored: &Replayed<R>) -> Result<String> {
        validate_note(self.replay.note())?;
        let mut description = self.replay.validate(ops, stored).await?;
        if ops.config.replay.need_approval {
            description += " A second operator must approve.";
        }
        Ok(description)
    }

    async fn perform(
        &self,
        ops: &Ops,
        stored: Replayed<R>,
        mut revision: Option<u32>,
    ) -> Result<ActionResult<Replayed<R>>> {
        let replay = &self.replay;
        let info = R::Resource::info(&stored);
        info.require_revision(revision)?;
        let audit_entry = info.audit_entry(ops, "replay", R::RESOURCE_KIND, Some(replay.note()))?;
        let stored = run_checks(replay, ops, stored, &mut revision).await?;
        if !ops.config.replay.need_approval {
            let authorization =
                Authorization { by: ops.actor(), approved_by: None, note: replay.note().clone() };
            return replay.execute(ops, stored, revision, authorization, audit_entry).await;
        }
        let number = request_approval(ops, json!(replay), audit_entry).await?;
        let result = format!(
            "Nothing is sent until a second operator approves it, in the console or with `didsend \
             approval approve {number}`."
        );
        Ok(ActionResult { approval: Some(number), ..ActionResult::new(result, stored) })
    }
}

/// Waits for the replay rate limit, and then runs every check. The wait comes first so that the
/// checks are fresh when the replay is made.
pub(super) async fn run_checks<R: ReplayAction>(
    replay: &R,
    ops: &Ops,
    stored: Replayed<R>,
    revision: &mut Option<u32>,
) -> Result<Replayed<R>> {
    while let Some(wait) = ops.ledger.take_replay_token(ops.config.replay.rate.interval()).await? {
        tokio::time::sleep(wait).await;
    }
    let stored = replay.check_with_vendors(ops, stored, revision).await?;
    replay.validate(ops, &stored).await?;
    Ok(stored)
}

/// Stores a request for approval, and returns its number. A resource can have only one request, so
/// this fails if the one that waits has other parameters or is another operator's.
async fn request_approval(ops: &Ops, parameters: Value, audit_entry: AuditEntry) -> Result<i64> {
    let audit_entry = AuditEntry { action: "request".into(), ..audit_entry };
    let waiting = ops.ledger.request_approval(&audit_entry, &parameters).await?;
    if waiting.request != parameters || waiting.requested_by != ops.actor() {
        return Err(OpError::NotYet(format!(
            "`{}` has already asked for this replay; approve or reject request {}",
            waiting.requested_by.0, waiting.number
        )));
    }
    Ok(waiting.number)
}
