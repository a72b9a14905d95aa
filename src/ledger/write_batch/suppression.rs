//! Checks the suppression list before calls, and adds the recipients that vendors have reported.

use std::collections::BTreeMap;

use super::unit_of_work::{RecordOrigin, UnitOfWork};
use crate::{
    ledger::{
        error::Result,
        store::Transaction,
        tables::{contents::Envelope, due::DueNotification, suppressions::Suppression},
    },
    model::{
        RecipientHash, Seq, SuppressionCause, SuppressionReason, mail_address, normal_address,
    },
};

/// For each notification that has been checked, each recipient's reason to be left out.
pub(super) type CheckedRecipients = BTreeMap<Seq, Vec<Option<SuppressionReason>>>;

impl UnitOfWork<'_> {
    /// Checks all of these notifications with one query.
    pub async fn check_suppressions(
        &self,
        transaction: &mut Transaction<'_>,
        due: &[&DueNotification],
    ) -> Result<CheckedRecipients> {
        let mut envelopes = BTreeMap::new();
        let mut unread = Vec::new();
        for one in due {
            match (&one.message, self.records.get(&one.seq()).map(|loaded| &loaded.origin)) {
                (Some(Ok(message)), _) => {
                    drop(envelopes.insert(one.seq(), Envelope::from(message)))
                }
                (_, Some(RecordOrigin::New(new))) => {
                    envelopes.insert(one.seq(), Envelope::from(&new.notification.message));
                }
                _ => unread.push(one.seq()),
            }
        }
        envelopes.append(&mut transaction.envelopes(&unread).await?);

        let hashed: Vec<_> = due
            .iter()
            .map(|one| {
                let Envelope { addresses, list } = envelopes.remove(&one.seq()).unwrap_or_default();
                let hash = |to: &String| self.context.address_hashes(&one.row.record.tenant, to);
                (one.seq(), addresses.iter().map(hash).collect::<Vec<_>>(), list)
            })
            .collect();
        let all: Vec<_> = hashed.iter().flat_map(|(_, hashes, _)| hashes.concat()).collect();
        let found = transaction.find_suppressions(&all).await?;
        let checked = hashed.into_iter().map(|(seq, recipients, list)| {
            (seq, recipients.iter().map(|hashes| found.reason(hashes, list.as_ref())).collect())
        });
        Ok(checked.collect())
    }

    /// Adds the recipients whom this batch's changes have given a cause to suppress.
    pub async fn add_suppressions(&mut self, transaction: &mut Transaction<'_>) -> Result<()> {
        let causes = std::mem::take(&mut self.to_suppress);
        let seqs: Vec<_> = causes.iter().map(|(seq, _)| *seq).collect();
        let envelopes = transaction.envelopes(&seqs).await?;
        let mut entries = Vec::new();
        for (seq, SuppressionCause { recipient, named, reason }) in causes {
            let record = self.record(seq)?;
            let Some(envelope) = envelopes.get(&seq) else { continue };
            let Some(to) = envelope.addresses.get(recipient) else { continue };
            let is_mail = mail_address(to).is_some();
            // A vendor also reports on the copies that its own settings send to other addresses.
            if is_mail && named.is_some_and(|named| named != RecipientHash::of(to)) {
                continue;
            }
            let address = normal_address(to, self.context.policies.default_region);
            let hash = self.context.recipient_key.hash(&record.tenant, &address);
            let is_kept = record.delivery_state.erasure.is_none();
            let entry = Suppression {
                number: 0,
                tenant: record.tenant.clone(),
                address: is_kept.then_some(address),
                // Leaving a newsletter must not stop receipts. STOP, by SMS, stops everything.
                list: if is_mail && reason == SuppressionReason::OptOut {
                    envelope.list.clone()
                } else {
                    None
                },
                reason,
                since: self.now,
                added_by: Some(format!("vendor:{}", record.vendor)),
                note: None,
                notification_id: is_kept.then(|| record.id.clone()),
            };
            entries.push((hash, entry));
        }
        let added = transaction.insert_suppressions(&mut entries).await?;
        self.has_suppressions |= !entries.is_empty();
        self.writes.events.extend(self.context.suppression_events(&added, self.now));
        Ok(())
    }
}
