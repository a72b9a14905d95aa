//! Commits a mail for those of its recipients who do not have it yet.
//!
//! A relay may split or regroup the recipients between two tries, so each has a key of its own.

use std::collections::BTreeSet;

use super::read::{ReadMail, read};
use crate::{
    config::Config,
    intake::{compose::compose, rejection::Rejection, submit::IntakeOutcome},
    ledger::{
        Admission, AdmissionPayload, AdmissionRequest, ArchiveReason, Change, Ledger, LedgerError,
        WorkRequest,
    },
    model::{
        IdempotencyKey, Input, MAX_RECIPIENTS, MessageDefaults, Notification, NotificationId,
        ReceivedMail, Recipient, RecipientKind, Seq, SourceReceipt, Tenant, bare_message_id,
        canonical_address,
    },
};

/// The most bytes in all the copies of one mail, if it becomes several notifications.
const COPIES_LIMIT: usize = 64 << 20;
/// How often to start again, if another session stores some of the same recipients first.
const MAX_TRIES: usize = 5;

type KeyedRecipient = (IdempotencyKey, Recipient);

/// Returns an outcome for each notification that holds the mail. Each new
/// notification is durable by then. A duplicate is reported only if nothing was new.
pub async fn submit(
    config: &Config,
    ledger: &Ledger,
    tenant: &Tenant,
    received: ReceivedMail,
    mut receipt: SourceReceipt,
) -> Result<Vec<(NotificationId, IntakeOutcome)>, MailError> {
    let ReadMail { notification, recipients } = read(&received)?;
    drop(received);
    let message_id = notification.message.headers.get("Message-ID");
    receipt.message_id = message_id.map(|id| format!("{:.255}", bare_message_id(id)));
    let submission = Submission { config, ledger, tenant, notification, receipt };
    let recipients: Vec<_> = recipients
        .into_iter()
        .map(|to| (submission.key_of(&canonical_address(&to.address)), to))
        .collect();

    let mut outcomes = Vec::new();
    for _ in 0..MAX_TRIES {
        let (stored, rest) = submission.split_by_stored(&recipients).await?;
        if rest.is_empty() {
            return Ok(if outcomes.is_empty() {
                submission.record_duplicate(stored).await?
            } else {
                outcomes
            });
        }
        let requests = submission.requests(&rest).await?;
        let ids: Vec<_> = requests.iter().map(|request| request.id.clone()).collect();
        let mut has_lost_race = false;
        for (id, admission) in ids.into_iter().zip(ledger.admit(requests).await?) {
            match admission {
                Admission::New(record) => outcomes.push((id, IntakeOutcome::New(record))),
                Admission::Deferred(limit) => {
                    outcomes.push((id.clone(), IntakeOutcome::Deferred(id, limit)))
                }
                _ => has_lost_race = true,
            }
        }
        if !has_lost_race {
            return Ok(outcomes);
        }
    }
    Err(LedgerError::Contended.into())
}

pub enum MailError {
    /// The mail can never be sent.
    Rejected(Rejection),
    Ledger(LedgerError),
}

impl From<Rejection> for MailError {
    fn from(rejection: Rejection) -> Self {
        Self::Rejected(rejection.with_header_name())
    }
}

impl From<LedgerError> for MailError {
    fn from(error: LedgerError) -> Self {
        Self::Ledger(error)
    }
}

struct Submission<'a> {
    config: &'a Config,
    ledger: &'a Ledger,
    tenant: &'a Tenant,
    /// The mail under its own ID, with no recipients.
    notification: Notification,
    receipt: SourceReceipt,
}

impl Submission<'_> {
    fn key_of(&self, address: &str) -> IdempotencyKey {
        self.ledger.recipient_key().key_within(
            self.tenant,
            &format!("mail {}", self.notification.id),
            address,
        )
    }

    /// The notifications that have some of the recipients, and the recipients that none has.
    async fn split_by_stored(
        &self,
        recipients: &[KeyedRecipient],
    ) -> Result<(BTreeSet<Seq>, Vec<KeyedRecipient>), MailError> {
        let keys: Vec<_> = recipients.iter().map(|(key, _)| *key).collect();
        let taken = self.ledger.taken_recipients(&keys).await?;
        let hash = self.notification.message.hash(&MessageDefaults::default());
        // An erased notification has no hash left to compare, so it counts as the same mail.
        if taken.values().any(|stored| stored.hash.as_ref().is_some_and(|stored| *stored != hash)) {
            return Err(Rejection::conflict().into());
        }
        let rest = recipients.iter().filter(|(key, _)| !taken.contains_key(key));
        Ok((taken.values().map(|stored| stored.seq).collect(), rest.cloned().collect()))
    }

    async fn record_duplicate(
        &self,
        stored: BTreeSet<Seq>,
    ) -> Result<Vec<(NotificationId, IntakeOutcome)>, LedgerError> {
        let delivery = Input::SourceDelivery { receipt: self.receipt.clone(), duplicate: true };
        let changes = stored.iter().map(|&seq| Change::new(seq, delivery.clone())).collect();
        let changed = self.ledger.work(WorkRequest { changes, claim: None }).await?.changed;
        let outcomes = changed.into_iter().zip(stored).map(|(changed, seq)| {
            let id =
                changed.map_or(self.notification.id.clone(), |changed| changed.record.id.clone());
            (id.clone(), IntakeOutcome::Duplicate(id, seq))
        });
        Ok(outcomes.collect())
    }

    /// The first notification takes the mail's own ID if that is free. Any other gets one that is
    /// derived from it.
    async fn requests(
        &self,
        recipients: &[KeyedRecipient],
    ) -> Result<Vec<AdmissionRequest>, MailError> {
        let own_id = &self.notification.id;
        let taken =
            self.ledger.taken_ids(&[self.ledger.idempotency_key(self.tenant, own_id)]).await?;
        if taken.values().any(|stored| stored.hash.as_ref().is_some_and(|hash| !hash.is_of_mail()))
        {
            return Err(Rejection::conflict().into());
        }
        let groups = group(recipients, self.notification.message.list.is_some());
        if groups.len() * self.notification.size / 2 > COPIES_LIMIT {
            let why = format!(
                "this mail needs {} copies, which are over 64 MiB together; send it to fewer recipients at once",
                groups.len()
            );
            return Err(Rejection::new(ArchiveReason::TooLarge, why).into());
        }
        let mut requests = Vec::new();
        for group in groups {
            let mut notification = self.addressed_to(group);
            if !taken.is_empty() || !requests.is_empty() {
                let suffix = hex::encode(&group[0].0.as_bytes()[..8]);
                notification.id = format!("{own_id:.230}~{suffix}")
                    .parse()
                    .map_err(|why| Rejection::invalid("id", why))?;
            }
            let routing =
                compose(self.config, self.ledger.recipient_key(), self.tenant, &mut notification)?;
            requests.push(AdmissionRequest {
                tenant: self.tenant.clone(),
                id: notification.id.clone(),
                payload: AdmissionPayload::Routed(notification, routing),
                receipt: Some(self.receipt.clone()),
                replay_origin: None,
                recipient_keys: group.iter().map(|(key, _)| *key).collect(),
            });
        }
        Ok(requests)
    }

    /// A notification needs someone in `to`, so the first recipient goes there in any case.
    fn addressed_to(&self, group: &[KeyedRecipient]) -> Notification {
        let of_kind = |kind| -> Vec<_> {
            let others = group.iter().skip(1).filter(|(_, to)| to.kind == kind);
            others.map(|(_, to)| to.address.clone()).collect()
        };
        let mut notification = self.notification.clone();
        let message = &mut notification.message;
        message.to = [vec![group[0].1.address.clone()], of_kind(RecipientKind::To)].concat().into();
        message.cc = of_kind(RecipientKind::Cc);
        message.bcc = of_kind(RecipientKind::Bcc);
        notification
    }
}

/// Splits the recipients among notifications. If a notification's first recipient is a bcc, it gets
/// no others, since a vendor that takes the mail apart shows `to` to all of them.
fn group(mut recipients: &[KeyedRecipient], has_list: bool) -> Vec<&[KeyedRecipient]> {
    let mut groups = Vec::new();
    while let Some((_, first)) = recipients.first() {
        let size = if has_list || first.kind == RecipientKind::Bcc { 1 } else { MAX_RECIPIENTS };
        let (group, rest) = recipients.split_at(size.min(recipients.len()));
        groups.push(group);
        recipients = rest;
    }
    groups
}
