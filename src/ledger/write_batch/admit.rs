//! Stores new notifications, and tells them from duplicates and conflicts.

use super::unit_of_work::{LoadedRecord, RecordOrigin, UnitOfWork};
use crate::{
    ledger::{
        error::{LedgerError, Result},
        requests::{
            Admission, AdmissionPayload, AdmissionRequest, EncodedAdmission, ReplayOrigin, Routing,
        },
        rows::RowExtras,
        tables::{
            notifications::{TakenId, TakenIds},
            pending_writes::NewContent,
        },
    },
    model::{
        DeliveryState, Input, Notification, NotificationId, Original, PreparedMessage, Priority,
        Published, RecipientDelivery, Record, Route, Seq, TransitionError,
    },
};

impl<'a> UnitOfWork<'a> {
    /// Answers each caller's requests, in order. `seqs` has a number for each request with a new
    /// ID.
    pub fn admit(
        &mut self,
        callers: &'a [Vec<EncodedAdmission>],
        mut taken_ids: TakenIds,
        seqs: Vec<Seq>,
    ) -> Result<Vec<Vec<Admission>>> {
        let mut seqs = seqs.into_iter();
        let mut admit = |request| self.admit_one(request, &mut taken_ids, &mut seqs);
        callers.iter().map(|requests| requests.iter().map(&mut admit).collect()).collect()
    }

    fn admit_one(
        &mut self,
        EncodedAdmission { request, key, message }: &'a EncodedAdmission,
        taken_ids: &mut TakenIds,
        seqs: &mut impl Iterator<Item = Seq>,
    ) -> Result<Admission> {
        let recipient_keys = &request.recipient_keys;
        if !recipient_keys.is_empty()
            && recipient_keys.iter().chain([key]).any(|key| taken_ids.contains_key(key))
        {
            return Ok(Admission::Conflict);
        }
        if let Some(taken) = taken_ids.get(key) {
            if !taken.is_duplicate(&request.payload) {
                return Ok(Admission::Conflict);
            }
            self.record_source_delivery(taken.seq, request, true)?;
            return Ok(Admission::Duplicate(taken.seq));
        }
        let (AdmissionPayload::Routed(notification, routing), Some(seq)) =
            (&request.payload, seqs.next())
        else {
            return Ok(Admission::NotRouted);
        };
        let priority = self.priority_of(notification, routing);
        if let Some(limits) = self.context.policies.limits.get(&request.tenant)
            && let Err(backpressure) = self.intake_limits.take_slot(
                &request.tenant,
                limits,
                limits.allowed_priority(priority),
                self.now,
            )
        {
            return Ok(Admission::Deferred(backpressure));
        }
        if let Some(origin) = &request.replay_origin {
            if let Some(error) = self.mark_as_replayed(origin, &request.id)? {
                return Ok(Admission::Refused(error));
            }
            self.writes.audit_entries.push(&origin.audit_entry);
        }
        self.create_record(
            request,
            NewContent { seq, key, recipient_keys, notification, routing, encoded: message },
        )?;
        self.record_source_delivery(seq, request, false)?;
        self.place_in_order(seq)?;
        // A later request in this batch may have the same ID.
        for key in recipient_keys.iter().chain([key]) {
            let hash = Some(routing.hash.clone());
            taken_ids.insert(*key, TakenId { seq, hash, defaults: routing.defaults.clone() });
        }
        Ok(Admission::New(self.record(seq)?.clone()))
    }

    fn route_of(&self, routing: &Routing) -> Option<&Route> {
        self.context.policies.routes.get(routing.route.as_ref()?)
    }

    fn priority_of(&self, notification: &Notification, routing: &Routing) -> Priority {
        let of_route = || self.route_of(routing).map(|route| route.priority);
        notification.priority.or_else(of_route).unwrap_or_default()
    }

    /// Marks the original, a notification or an archive entry, as replayed. Returns an error for
    /// the caller if the original does not allow that.
    fn mark_as_replayed(
        &mut self,
        origin: &ReplayOrigin,
        replay_id: &'a NotificationId,
    ) -> Result<Option<TransitionError>> {
        if let Original::Archived(correction) = &origin.original {
            let number = correction.archive_entry;
            return Ok(match self.redrivable_entries.remove(&number) {
                None => Some(TransitionError::Closed),
                Some(revision) if origin.revision.is_some_and(|expected| expected != revision) => {
                    Some(TransitionError::Changed(revision))
                }
                Some(_) => {
                    self.writes.redriven.push((number, replay_id));
                    None
                }
            });
        }
        let Some(parent) = origin.parent.filter(|seq| self.records.contains_key(seq)) else {
            return Ok(Some(TransitionError::Closed));
        };
        let replayed = Input::ReplayedAs(replay_id.clone(), origin.authorization.clone());
        match self.check_revision(parent, origin.revision)? {
            None => Ok(self.apply(parent, &replayed, None)?.error),
            Some(error) => Ok(Some(error)),
        }
    }

    fn create_record(&mut self, request: &AdmissionRequest, content: NewContent<'a>) -> Result<()> {
        let NewContent { seq, key, notification, routing, .. } = content;
        let AdmissionRequest { tenant, id, replay_origin, .. } = request;
        let mut current = Record {
            seq,
            tenant: tenant.clone(),
            id: id.clone(),
            key: *key,
            vendor: routing.vendor.clone(),
            route: routing.route.clone(),
            created_at: self.now,
            send_at: notification.send_at,
            expires_at: notification
                .expires_at
                .or_else(|| self.route_of(routing)?.default_expiry(self.now, notification.send_at)),
            priority: self.priority_of(notification, routing),
            ordering_key: notification.message.ordering_key(),
            delivery_state: DeliveryState {
                prepared: notification.prepare.then(PreparedMessage::default),
                recipients: RecipientDelivery::list_for(&notification.message),
                trace_parent: notification.trace_parent.clone(),
                ..DeliveryState::default()
            },
        };
        let mut first_inputs = Vec::new();
        if let Some(origin) = replay_origin {
            // The history can never be erased, so only the delivery state gets a correction's
            // hashes.
            let original = origin.original.without_hashes();
            first_inputs.push(Input::ReplayOf(original, origin.authorization.clone()));
        }
        if let Some(window) = self.data_loss_window {
            // A route's `during_recovery` covers what producers submit, and not an operator's replay.
            first_inputs.push(match replay_origin {
                Some(_) => Input::LedgerRestored(window),
                None => Input::ArrivedInRecovery(window),
            });
        }
        let applied = current.receive(&first_inputs, &self.context.policies, self.now);
        current.delivery_state.replay_of =
            replay_origin.as_ref().map(|origin| origin.original.clone());
        self.records.insert(
            seq,
            LoadedRecord {
                origin: RecordOrigin::New(content),
                current: current.into(),
                extras: RowExtras { size: notification.size, ..RowExtras::default() },
                new_entries: Vec::new(),
            },
        );
        self.queue_history_and_events(seq, &applied, Published::default(), None)
    }

    /// If a source delivered the request, adds that delivery to the notification's history.
    fn record_source_delivery(
        &mut self,
        seq: Seq,
        request: &AdmissionRequest,
        duplicate: bool,
    ) -> Result<()> {
        if let Some(receipt) = request.receipt.clone()
            && !self.unreadable.contains(&seq)
        {
            // If the record is missing, retention removed it a moment ago. The batch then starts
            // again, and finds that the ID is new.
            self.record(seq).map_err(|_| LedgerError::Contended)?;
            self.apply(seq, &Input::SourceDelivery { receipt, duplicate }, None)?;
        }
        Ok(())
    }
}
