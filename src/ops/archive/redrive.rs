//! Replays an archived message, once its bytes or the config that refused it have changed.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Archive;
use crate::{
    config::SourceKind,
    formats::signature,
    intake,
    ledger::{About, Archived, Deed, Fault, Filter, Lineage, LogFilter, Routing, digest},
    model::{Correction, NoReplay, Notification, Original, Tenant, Time, Warrant},
    ops::{
        OpError, Ops, Result,
        replays::approvals::Replayable,
        resource::{Done, Subject},
    },
};

#[derive(Clone, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Mend {
    /// What was wrong, and what has changed. It stays in the history
    #[arg(long, value_name = "TEXT")]
    pub note: String,
    /// The corrected message, as text. Without it, the archived bytes are tried under today's config
    #[arg(skip)]
    pub payload: Option<String>,
}

struct Mended {
    tenant: Tenant,
    routed: (Notification, Routing),
    sha256: String,
}

impl Replayable for Mend {
    type Subject = Archive;
    const ABOUT: About = About::Archive;
    const SUMMARY: &str = "Submit an archived message, corrected or under a corrected config";

    fn note(&self) -> &String {
        &self.note
    }

    /// An ack drops the request itself, unless an earlier release made that ack.
    async fn expect_still_wanted(ops: &Ops, entry: &Archived, requested_at: Time) -> Result<()> {
        let acks = LogFilter {
            subject: Some(About::Archive),
            id: Some(entry.number.to_string()),
            action: Some("ack".into()),
            ..Default::default()
        };
        let latest = ops.ledger.actions(&acks, None, 1).await?.items.pop();
        if latest.is_some_and(|ack| ack.at > requested_at) {
            return Err(refuse("its entry has been acknowledged since"));
        }
        Ok(())
    }

    async fn vet(&self, ops: &Ops, entry: &Archived) -> Result<String> {
        Ok(format!(
            "It would be submitted as {:?}.",
            self.mend(ops, entry).await?.routed.0.id.as_str()
        ))
    }

    async fn carry_out(
        &self,
        ops: &Ops,
        entry: Archived,
        revision: Option<u32>,
        warrant: Warrant,
        deed: Deed,
    ) -> Result<Done<Archived>> {
        let Mended { tenant, routed, sha256 } = self.mend(ops, &entry).await?;
        let (original_id, original_sha256) = (entry.legible.event_id.clone(), entry.sha256.clone());
        let original = Original::Archived(Correction {
            archive_entry: entry.number,
            original_id,
            original_sha256,
            sha256,
        });
        let done = ops
            .admit_replay(
                &tenant,
                routed,
                Lineage { original, parent: None, revision, warrant, deed },
            )
            .await?;
        Ok(done.of(Archive::find(ops, &entry.number).await.unwrap_or(entry)))
    }
}

impl Mend {
    async fn mend(&self, ops: &Ops, entry: &Archived) -> Result<Mended> {
        if let Some(id) = &entry.replayed_as {
            return Err(NoReplay::Replayed(id.clone()).into());
        }
        let archived = ops.ledger.archived_bytes(entry).await?.ok_or(NoReplay::Erased)?;
        let bytes = self.payload.as_ref().map_or(&archived[..], String::as_bytes);
        // An editor adds a line break of its own, and that is no correction.
        let is_same = bytes.trim_ascii() == archived.trim_ascii();
        let source = ops.config.sources.iter().find(|source| source.name == entry.source);
        let tenant = source.map_or(&entry.tenant, |source| &source.tenant);
        if entry.legible.claimed_tenant.as_ref().is_some_and(|claimed| claimed != tenant.as_str()) {
            return Err(refuse(
                "it is another tenant's; have its producer send it through that tenant's source",
            ));
        }
        if is_same && !config_could_mend(entry, &archived, source.map(|source| &source.kind)) {
            return Err(unchanged());
        }

        let routed = intake::parse(bytes)
            .and_then(|it| Ok((intake::route(&ops.config, tenant, &it.message)?, it)));
        let (routing, notification) = match routed {
            Ok((_, it))
                if is_same && entry.outbox_id.as_ref().is_some_and(|id| id != it.id.as_str()) =>
            {
                return Err(unchanged());
            }
            Err(_) if is_same => return Err(unchanged()),
            routed => routed
                .map_err(|why| refuse_for_now(&format!("the correction is refused too: {why}")))?,
        };
        if notification.expires_at.is_some_and(|at| at <= ops.ledger.now()) {
            return Err(NoReplay::Expired.into());
        }
        vet_ids(ops, tenant, entry, &notification).await?;
        ops.vet_order(tenant, &notification.message.purpose(), None).await?;
        let sha256 = if is_same { entry.sha256.clone() } else { digest(bytes) };
        Ok(Mended { tenant: tenant.clone(), routed: (notification, routing), sha256 })
    }
}

/// Whether today's config may take the very bytes that an earlier one refused.
fn config_could_mend(entry: &Archived, bytes: &[u8], source: Option<&SourceKind>) -> bool {
    match (entry.reason, source) {
        (Fault::Unparsable | Fault::TooLarge | Fault::UnknownEvent | Fault::Conflict, _) => false,
        (Fault::WrongTenant, _) => entry.legible.claimed_tenant.is_some(),
        (Fault::BadSignature, Some(SourceKind::Amqp(queue))) => {
            queue.secrets.as_ref().is_none_or(|secrets| {
                let header = |name: &str| {
                    entry.signature[signature::HEADERS.iter().position(|it| *it == name)?].clone()
                };
                signature::verify(secrets, header, bytes).is_ok()
            })
        }
        (Fault::BadSignature, _) => false,
        (Fault::UnsupportedSchema | Fault::MissingField | Fault::InvalidField, _) => true,
    }
}

/// The producer may have sent it again itself.
async fn vet_ids(
    ops: &Ops,
    tenant: &Tenant,
    entry: &Archived,
    notification: &Notification,
) -> Result<()> {
    let is_conflict = entry.reason == Fault::Conflict;
    let original =
        entry.legible.event_id.as_ref().filter(|_| !is_conflict).and_then(|id| id.parse().ok());
    for id in original.into_iter().chain([notification.id.clone()]) {
        let filter = Filter { tenant: Some(tenant.clone()), id: Some(id), ..Filter::default() };
        if let Some(found) = ops.ledger.page(&filter, None, 1).await?.items.pop() {
            let (id, state) = (found.record.id.as_str(), found.record.state());
            let advice = if is_conflict {
                "a conflict needs a new ID"
            } else {
                "if that is this message, acknowledge the entry"
            };
            return Err(refuse(&format!(
                "the ledger has {id:?} already, and it is {state}; {advice}"
            )));
        }
    }
    Ok(())
}

fn refuse(why: &str) -> OpError {
    OpError::Refused(format!("it was not replayed: {why}"))
}

/// Another config may take it, so a request for approval keeps waiting.
fn refuse_for_now(why: &str) -> OpError {
    OpError::NotYet(format!("it was not replayed: {why}"))
}

fn unchanged() -> OpError {
    refuse_for_now(
        "the bytes are the same, and the config still refuses them; correct one of the two, and pass a corrected message with --file",
    )
}
