//! A vendor's UNKNOWN notifications, indexed by whatever a statement's row could share with one.

use std::collections::{BTreeMap, HashMap};

use crate::{
    intake::file::statement::StatementCells,
    ledger::NotificationFilter,
    model::{IdempotencyKey, Record, Seq, State, VendorName, canonical_address},
    ops::{context::Ops, error::Result, resource::MAX_PAGE_SIZE},
    providers::own_message_id,
};

/// The most hints that are kept for one notification.
const MAX_HINTS: usize = 10;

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
}

#[derive(Default)]
pub(super) struct OpenDoubts {
    pub notifications: BTreeMap<Seq, (Record, Vec<Hint>)>,
    by_clue: HashMap<Clue, Vec<Seq>>,
}

impl OpenDoubts {
    pub async fn load(ops: &Ops, vendor: &VendorName) -> Result<Self> {
        let filter = NotificationFilter {
            state: Some(State::Unknown),
            vendor: Some(vendor.clone()),
            ..Default::default()
        };
        let mut doubts = Self::default();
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
                    .map(|to| Clue::Recipient(canonical_address(&to.address)));
                let own_id = own_message_id(&message).map(|id| Clue::MessageId(id.into()));
                for clue in recipients.chain(own_id).chain([Clue::Key(stored.record.key)]) {
                    doubts.by_clue.entry(clue).or_default().push(seq);
                }
                doubts.notifications.insert(seq, (stored.record, Vec::new()));
            }
        }
        Ok(doubts)
    }

    /// Keeps the row as a hint for each notification that it resembles.
    pub fn add_row(&mut self, line: u64, cells: &StatementCells) {
        let reference = cells.reference.as_deref().unwrap_or_default();
        let clues = match IdempotencyKey::recognise(reference) {
            // The row has one notification's key, so it is about no other.
            Some(key) => vec![Clue::Key(key)],
            None => {
                let recipient =
                    cells.recipient.as_deref().map(|to| Clue::Recipient(canonical_address(to)));
                [Clue::MessageId(reference.into())].into_iter().chain(recipient).collect()
            }
        };
        for clue in clues {
            for seq in self.by_clue.get(&clue).into_iter().flatten() {
                let Some((_, hints)) = self.notifications.get_mut(seq) else { continue };
                if hints.iter().any(|hint| hint.line == line) {
                    continue;
                }
                let status = cells.status.clone().unwrap_or_default();
                hints.push(Hint {
                    clue: clue.clone(),
                    line,
                    message_id: cells.message_id.clone(),
                    status,
                });
                // The strongest hints are kept, and of equal ones the latest.
                hints.sort_by(|a, b| a.clue.cmp(&b.clue).then(b.line.cmp(&a.line)));
                hints.truncate(MAX_HINTS);
            }
        }
    }
}
