//! Commits a batch of submissions to the ledger, and says what became of each.

use std::{collections::BTreeSet, sync::Arc};

use super::{compose::compose, rejection::Rejection};
use crate::{
    config::Config,
    ledger::{
        Admission, AdmissionPayload, AdmissionRequest, ArchiveReason, Backpressure, Ledger,
        LedgerError,
    },
    model::{Notification, NotificationId, Record, Seq, SourceReceipt, Tenant},
};

/// A template makes a message far larger than its submission. Once this many bytes have been rendered,
/// they are committed before any more are.
const RENDERED_BYTES_PER_COMMIT: usize = 16 << 20;

/// One submission, parsed.
pub struct IntakeItem {
    pub parsed: Result<Notification, Rejection>,
    /// Set if the submission may count as a duplicate of a stored notification, but not as a new
    /// one.
    pub rejection_unless_duplicate: Option<Rejection>,
    /// Present if a source delivered the submission.
    pub receipt: Option<SourceReceipt>,
}

impl From<Result<Notification, Rejection>> for IntakeItem {
    fn from(parsed: Result<Notification, Rejection>) -> Self {
        Self { parsed, rejection_unless_duplicate: None, receipt: None }
    }
}

/// What became of one submission.
pub enum IntakeOutcome {
    New(Arc<Record>),
    Duplicate(NotificationId, Seq),
    Rejected(Rejection),
    /// Nothing was stored, because the tenant is at a limit. The item can be submitted again.
    Deferred(NotificationId, Backpressure),
}

impl IntakeOutcome {
    /// The notification's number in the ledger, if the ledger holds it.
    pub fn seq(&self) -> Option<Seq> {
        match self {
            Self::New(record) => Some(record.seq),
            Self::Duplicate(_, seq) => Some(*seq),
            Self::Rejected(_) | Self::Deferred(..) => None,
        }
    }
}

/// Returns one outcome for each item, in order, once the new notifications are durable. A bad item
/// does not affect the others.
pub async fn submit(
    config: &Config,
    ledger: &Ledger,
    tenant: &Tenant,
    items: Vec<impl Into<IntakeItem>>,
) -> Result<Vec<IntakeOutcome>, LedgerError> {
    let items: Vec<IntakeItem> = items.into_iter().map(Into::into).collect();
    let erased_ids = erased_among_invalid(ledger, tenant, &items).await;
    let mut requests = Vec::with_capacity(items.len());
    let mut pending = Vec::with_capacity(items.len());
    let mut admissions = Vec::with_capacity(items.len());
    let mut rendered_bytes = 0;
    for IntakeItem { parsed, rejection_unless_duplicate, receipt } in items {
        if rendered_bytes >= RENDERED_BYTES_PER_COMMIT {
            rendered_bytes = 0;
            admissions.extend(ledger.admit(std::mem::take(&mut requests)).await?);
        }
        match prepare(config, ledger, tenant, parsed, rejection_unless_duplicate, &erased_ids) {
            Ok(Candidate { id, payload, rejection_unless_duplicate }) => {
                if let AdmissionPayload::Routed(notification, _) = &payload
                    && notification.message.template.is_some()
                {
                    rendered_bytes += notification.size;
                }
                requests.push(AdmissionRequest {
                    tenant: tenant.clone(),
                    id: id.clone(),
                    payload,
                    receipt,
                    replay_origin: None,
                    recipient_keys: Vec::new(),
                });
                pending.push(Ok((id, rejection_unless_duplicate)));
            }
            Err(rejection) => pending.push(Err(rejection)),
        }
    }
    if !requests.is_empty() {
        admissions.extend(ledger.admit(requests).await?);
    }
    let mut admissions = admissions.into_iter();
    let outcomes = pending.into_iter().map(|item| match item {
        Ok((id, rejection)) => to_outcome(id, admissions.next(), rejection),
        Err(rejection) => Ok(IntakeOutcome::Rejected(rejection)),
    });
    outcomes.collect()
}

/// The IDs of invalid items whose notifications have been erased. Such an item counts as a
/// duplicate, because otherwise a source would put the erased data into the archive.
async fn erased_among_invalid(
    ledger: &Ledger,
    tenant: &Tenant,
    items: &[IntakeItem],
) -> BTreeSet<NotificationId> {
    let ids: Vec<_> =
        items.iter().filter_map(|item| item.parsed.as_ref().err()?.id.as_ref()).collect();
    let keys: Vec<_> = ids.iter().map(|id| ledger.idempotency_key(tenant, id)).collect();
    // If the ledger cannot be read, each invalid item is rejected as usual.
    let erased = ledger.erased_among(&keys).await.unwrap_or_default();
    let with_keys = ids.into_iter().zip(&keys);
    with_keys.filter(|(_, key)| erased.contains(key)).map(|(id, _)| id.clone()).collect()
}

/// An item that goes to the ledger.
struct Candidate {
    id: NotificationId,
    payload: AdmissionPayload,
    rejection_unless_duplicate: Option<Rejection>,
}

/// Decides what to ask the ledger about an item, or rejects the item outright. A notification that
/// the config refuses still goes to the ledger, so that a redelivery is found to be a duplicate
/// even if the config has changed.
fn prepare(
    config: &Config,
    ledger: &Ledger,
    tenant: &Tenant,
    parsed: Result<Notification, Rejection>,
    rejection_unless_duplicate: Option<Rejection>,
    erased_ids: &BTreeSet<NotificationId>,
) -> Result<Candidate, Rejection> {
    let mut notification = match parsed {
        Ok(notification) => notification,
        Err(invalid) => {
            return match rejection_unless_duplicate {
                Some(rejection) => Err(rejection),
                None => prepare_invalid(invalid, erased_ids),
            };
        }
    };
    let id = notification.id.clone();
    let routed = match rejection_unless_duplicate {
        Some(rejection) => Err(rejection),
        None => compose(config, ledger.recipient_key(), tenant, &mut notification),
    };
    let (payload, rejection_unless_duplicate) = match routed {
        Ok(routing) => (AdmissionPayload::Routed(notification, routing), None),
        Err(rejection) => (AdmissionPayload::Refused(notification), Some(rejection)),
    };
    Ok(Candidate { id, payload, rejection_unless_duplicate })
}

/// An invalid item can be a duplicate by its ID alone in two cases: its source could not find its
/// content, or the notification with that ID has been erased.
fn prepare_invalid(
    rejection: Rejection,
    erased_ids: &BTreeSet<NotificationId>,
) -> Result<Candidate, Rejection> {
    let Some(id) = rejection.id.clone() else { return Err(rejection) };
    if rejection.reason != ArchiveReason::UnknownEvent && !erased_ids.contains(&id) {
        return Err(rejection);
    }
    let payload = AdmissionPayload::IdOnly;
    Ok(Candidate { id, payload, rejection_unless_duplicate: Some(rejection) })
}

fn to_outcome(
    id: NotificationId,
    admission: Option<Admission>,
    rejection_unless_duplicate: Option<Rejection>,
) -> Result<IntakeOutcome, LedgerError> {
    let rejection = match (admission, rejection_unless_duplicate) {
        (Some(Admission::New(record)), _) => return Ok(IntakeOutcome::New(record)),
        (Some(Admission::Duplicate(seq)), _) => return Ok(IntakeOutcome::Duplicate(id, seq)),
        (Some(Admission::Deferred(limit)), _) => return Ok(IntakeOutcome::Deferred(id, limit)),
        // A forged message is reported as forged, even if its ID is taken too.
        (Some(Admission::Conflict), Some(rejection))
            if rejection.reason == ArchiveReason::BadSignature =>
        {
            rejection
        }
        (Some(Admission::Conflict), _) => Rejection::conflict(),
        (_, Some(rejection)) => rejection,
        (_, None) => return Err(LedgerError::Unavailable("a submission went unanswered".into())),
    };
    Ok(IntakeOutcome::Rejected(rejection.with_id(&id)))
}
