//! A vendor's UNKNOWN notifications, indexed by whatever a statement's row could share with one.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use crate::{
    intake::file::statement::StatementCells,
    ledger::NotificationFilter,
    model::{IdempotencyKey, Record, Region, Seq, State, Time, VendorName, normal_address},
    ops::{context::Ops, error::Result, resource::MAX_PAGE_SIZE},
    providers::own_message_id,
};

/// The most hints that are kept for one notification.
const MAX_HINTS: usize = 10;
/// How far the vendor's clock may be behind ours. It also covers an export that drops the seconds.
const CLOCK_SKEW: Duration = Duration::from_mins(1);
/// An export may give the time at which a message left the vendor's queue.
const QUEUE_TIME: Duration = Duration::from_mins(5);

/// What a row has in common with a notification. The strongest clue comes first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Clue {
    Key(IdempotencyKey),
    /// A `Message-ID` that the producer chose.
    MessageId(String),
    Recipient(String),
}

pub(super) struct Hint {
    pub clue: Clue,
    pub line: u64,
    pub message_id: Option<String>,
    pub status: String,
    /// Whether the row has a time, which is then that of one of the notification's calls.
    pub is_in_time: bool,
    /// Whether the row resembles another notification too.
    pub is_shared: bool,
}

#[derive(Default)]
pub(super) struct OpenDoubts {
    pub notifications: BTreeMap<Seq, (Record, Vec<Hint>)>,
    by_clue: HashMap<Clue, Vec<Seq>>,
    region: Option<Region>,
    settle: Duration,
}

impl OpenDoubts {
    pub async fn load(ops: &Ops, vendor: &VendorName) -> Result<Self> {
        let filter = NotificationFilter {
            state: Some(State::Unknown),
            vendor: Some(vendor.clone()),
            ..Default::default()
        };
        let policies = &ops.config.policies;
        let region = policies.default_region;
        let mut doubts = Self { region, settle: policies.of(vendor).settle, ..Self::default() };
        let mut cursor = Some(i64::MAX);
        while cursor.is_some() {
            let page = ops.ledger.list_notifications(&filter, cursor, MAX_PAGE_SIZE).await?;
            cursor = page.next;
            for stored in page.items {
                let seq = stored.record.seq;
                let message = ops.ledger.bare_message(seq).await.unwrap_or_default();
                let recipients = stored
                    .recipients
                    .iter()
                    .map(|to| Clue::Recipient(normal_address(&to.address, region)));
                let own_id = own_message_id(&message).map(|id| Clue::MessageId(id.into()));
                for clue in recipients.chain(own_id).chain([Clue::Key(stored.record.key)]) {
                    doubts.by_clue.entry(clue).or_default().push(seq);
                }
                doubts.notifications.insert(seq, (stored.record, Vec::new()));
            }
        }
        Ok(doubts)
    }

    /// Keeps the row as a hint for each notification that it resembles. Returns whether there is one.
    pub fn add_row(&mut self, line: u64, cells: &StatementCells) -> bool {
        let reference = cells.reference.as_deref().unwrap_or_default();
        let clues = match IdempotencyKey::recognise(reference) {
            // The row has one notification's key, so it is about no other.
            Some(key) => vec![Clue::Key(key)],
            None => {
                let recipient = cells
                    .recipient
                    .as_deref()
                    .map(|to| Clue::Recipient(normal_address(to, self.region)));
                [Clue::MessageId(reference.into())].into_iter().chain(recipient).collect()
            }
        };
        let mut resembled = BTreeMap::new();
        for clue in clues {
            for seq in self.by_clue.get(&clue).into_iter().flatten() {
                if cells.time.is_none_or(|time| self.could_be_sent_at(seq, time)) {
                    resembled.entry(*seq).or_insert_with(|| clue.clone());
                }
            }
        }
        for (seq, clue) in &resembled {
            let Some((_, hints)) = self.notifications.get_mut(seq) else { continue };
            let is_shared = resembled.len() > 1;
            // Some exports have a row for each event of one message.
            let is_same = |hint: &&mut Hint| {
                hint.line == line
                    || (hint.message_id.is_some() && hint.message_id == cells.message_id)
            };
            if let Some(earlier) = hints.iter_mut().find(is_same) {
                earlier.is_shared |= is_shared;
                continue;
            }
            hints.push(Hint {
                clue: clue.clone(),
                line,
                message_id: cells.message_id.clone(),
                status: cells.status.clone().unwrap_or_default(),
                is_in_time: cells.time.is_some(),
                is_shared,
            });
            // The strongest hints are kept, and of equal ones the latest.
            hints.sort_by(|a, b| a.clue.cmp(&b.clue).then(b.line.cmp(&a.line)));
            hints.truncate(MAX_HINTS);
        }
        !resembled.is_empty()
    }

    fn could_be_sent_at(&self, seq: &Seq, time: Time) -> bool {
        let mut calls = self
            .notifications
            .get(seq)
            .into_iter()
            .flat_map(|(record, _)| record.unresolved_doubts());
        calls.any(|call| {
            call.began - CLOCK_SKEW <= time && time <= call.deadline + self.settle + QUEUE_TIME
        })
    }
}
