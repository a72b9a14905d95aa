//! Changes to the suppression list that do not come from a notification, and checks against it.

use crate::{
    ledger::{
        audit_entry::{AuditEntry, ResourceKind},
        error::Result,
        handle::Ledger,
        query::NotificationFilter,
        recipient_key::{AddressHash, RecipientKey},
        requests::Change,
        tables::{
            events::event_rows,
            suppressions::{Suppression, SuppressionFilter},
        },
    },
    model::{
        Actor, ConsentChange, Input, Message, RecipientQuery, State, SuppressionReason, Tenant,
        VendorName, mask_recipient, normal_address,
    },
};

/// Whether new entries are published as events. A large import would flood the subscribers.
#[derive(Clone, Copy, PartialEq)]
pub enum Publish {
    Yes,
    No,
}

impl Ledger {
    pub fn recipient_key(&self) -> &RecipientKey {
        &self.recipient_key
    }

    /// The hashes of every entry that is certainly about this recipient, in any of these tenants.
    pub fn suppression_hashes<'t>(
        &self,
        tenants: impl IntoIterator<Item = &'t Tenant>,
        to: &str,
    ) -> Vec<AddressHash> {
        let query = RecipientQuery::new(to, self.context().policies.default_region);
        // The entry for a number's WhatsApp channel is a separate one.
        let mut addresses = query.certain;
        addresses.retain(|address| address.starts_with("whatsapp:") == to.starts_with("whatsapp:"));
        let hashes = |tenant| {
            addresses.iter().map(move |address| self.recipient_key().hash(tenant, address))
        };
        tenants.into_iter().flat_map(hashes).collect()
    }

    /// An entry for this recipient, from now on, that stops every message.
    pub fn new_suppression(
        &self,
        tenant: &Tenant,
        to: &str,
        reason: SuppressionReason,
    ) -> Suppression {
        Suppression {
            number: 0,
            tenant: tenant.clone(),
            address: Some(normal_address(to, self.context().policies.default_region)),
            list: None,
            reason,
            since: self.now(),
            added_by: None,
            note: None,
            notification_id: None,
        }
    }

    /// Returns the entries that were not there yet.
    pub async fn add_suppressions(
        &self,
        entries: Vec<Suppression>,
        publish: Publish,
        audit_entry: Option<&AuditEntry>,
    ) -> Result<Vec<Suppression>> {
        let with_hash = |entry: Suppression| {
            (
                self.recipient_key()
                    .hash(&entry.tenant, entry.address.as_deref().unwrap_or_default()),
                entry,
            )
        };
        let mut entries: Vec<_> = entries.into_iter().map(with_hash).collect();
        let mut transaction = self.begin().await?;
        transaction.mode().await?.ensure_writable()?;
        let added = transaction.insert_suppressions(&mut entries).await?;
        if publish == Publish::Yes {
            let context = self.context();
            let events = context.suppression_events(&added, transaction.now);
            transaction.insert("events", event_rows(&events)).await?;
        }
        if !added.is_empty() {
            transaction.append_audit_entries(audit_entry).await?;
        }
        transaction.commit().await?;
        Ok(added)
    }

    pub async fn remove_suppressions(
        &self,
        entries: &[Suppression],
        audit_entry: Option<&AuditEntry>,
    ) -> Result<()> {
        let mut transaction = self.begin().await?;
        transaction.mode().await?.ensure_writable()?;
        transaction
            .delete_suppressions(&entries.iter().map(|entry| entry.number).collect::<Vec<_>>())
            .await?;
        transaction.append_audit_entries(audit_entry).await?;
        transaction.commit().await
    }

    pub async fn erase_suppressions(&self, hashes: &[AddressHash]) -> Result<()> {
        let mut transaction = self.begin().await?;
        transaction.erase_suppressions(hashes).await?;
        transaction.commit().await
    }

    /// For each message, each recipient's reason to be left out, as a call would find it now.
    pub async fn suppressed_recipients(
        &self,
        tenant: &Tenant,
        messages: &[&Message],
    ) -> Result<Vec<Vec<Option<SuppressionReason>>>> {
        let context = self.context();
        let hash_each = |message: &&Message| -> Vec<_> {
            message.recipients().map(|(_, to)| context.address_hashes(tenant, to)).collect()
        };
        let hashed: Vec<_> = messages.iter().map(hash_each).collect();
        let found = self.find_suppressions(&hashed.concat().concat()).await?;
        let reasons = hashed.iter().zip(messages).map(|(recipients, message)| {
            recipients.iter().map(|hashes| found.reason(hashes, message.list.as_ref())).collect()
        });
        Ok(reasons.collect())
    }

    /// Someone has texted STOP or START to the vendor, which serves these tenants. The text names no
    /// tenant, so it counts for each that has sent to that number through this vendor.
    pub async fn record_consent_change(
        &self,
        vendor: &VendorName,
        tenants: &[&Tenant],
        change: &ConsentChange,
    ) -> Result<()> {
        let policies = &self.context().policies;
        let (ConsentChange::Stop(to) | ConsentChange::Start(to)) = change;
        if matches!(change, ConsentChange::Start(_)) {
            let filter = SuppressionFilter {
                hashes: Some(self.suppression_hashes(tenants.iter().copied(), to)),
                reason: Some(SuppressionReason::OptOut),
                ..SuppressionFilter::default()
            };
            let by = format!("vendor:{vendor}");
            let mut entries = self.list_suppressions(&filter, None, 1000).await?.items;
            // START undoes a STOP at this vendor. It does not undo what a person has entered.
            entries.retain(|entry| entry.added_by.as_ref() == Some(&by));
            for entry in entries {
                let audit_entry = AuditEntry {
                    by: Actor(by.clone()),
                    action: "unsuppress".into(),
                    subject: ResourceKind::Recipient,
                    tenant: Some(entry.tenant.clone()),
                    id: Some(mask_recipient(to)),
                    detail: Some("after a reply of START".into()),
                    note: None,
                    approval_effect: Default::default(),
                };
                self.remove_suppressions(&[entry], Some(&audit_entry)).await?;
            }
            return Ok(());
        }
        for &tenant in tenants {
            let filter = NotificationFilter {
                tenant: Some(tenant.clone()),
                vendor: Some(vendor.clone()),
                state: Some(State::Sent),
                addresses: Some(RecipientQuery::new(to, policies.default_region).certain),
                ..NotificationFilter::default()
            };
            let latest = self.list_notifications(&filter, None, 1).await?.items.pop();
            if let Some(latest) = &latest {
                self.change(Change::new(latest.record.seq, Input::OptedOut)).await?;
            }
            // The notification may have had a STOP before, or retention may have removed it.
            if (latest.is_some() || tenants.len() == 1)
                && policies.suppress_on.contains(&SuppressionReason::OptOut)
            {
                let entry = Suppression {
                    added_by: Some(format!("vendor:{vendor}")),
                    ..self.new_suppression(tenant, to, SuppressionReason::OptOut)
                };
                self.add_suppressions(vec![entry], Publish::Yes, None).await?;
            }
        }
        Ok(())
    }
}
