//! The messages that the vendor's lookup can show. While the lookup lags, it shows fewer messages
//! than the vendor has delivered.

use std::{
    collections::{BTreeSet, HashMap},
    time::Instant,
};

use jiff::Timestamp;

use crate::Delivered;

/// A message that the vendor has accepted.
#[derive(Clone, Default)]
pub(crate) struct LoggedMessage {
    pub message: Delivered,
    pub at: Timestamp,
    pub bounced: bool,
    /// A value that only one dialect needs, such as Twilio's callback URL or Postmark's stream.
    pub extra: String,
}

impl LoggedMessage {
    pub fn new(reference: &str, to: &str, body: &str) -> Self {
        let message = Delivered {
            id: String::new(),
            reference: reference.into(),
            to: to.into(),
            body: body.into(),
        };
        Self { message, at: Timestamp::now(), ..Self::default() }
    }

    /// Picks the status word for this message.
    pub fn status_word<'a>(&self, delivered: &'a str, bounced: &'a str) -> &'a str {
        if self.bounced { bounced } else { delivered }
    }
}

#[derive(Default)]
pub(crate) struct MessageLog {
    pub entries: Vec<LoggedMessage>,
    /// When the lookup begins to show each entry. No entry is shown before an earlier one.
    visible_at: Vec<Instant>,
    /// The positions of the entries that have each ID, reference or recipient.
    names: HashMap<String, Vec<usize>>,
    /// How many entries a lookup may see.
    pub shown: usize,
}

impl MessageLog {
    pub fn add(&mut self, entry: LoggedMessage, due: Instant) -> usize {
        let Delivered { id, reference, to, .. } = &entry.message;
        for name in BTreeSet::from([id, reference, to]) {
            self.names.entry(name.clone()).or_default().push(self.entries.len());
        }
        self.visible_at.push(self.visible_at.last().map_or(due, |&earlier| earlier.max(due)));
        self.entries.push(entry);
        self.entries.len() - 1
    }

    pub fn visible_count(&self) -> usize {
        self.visible_at.partition_point(|&visible| visible <= Instant::now())
    }

    /// Returns the positions of the entries with this ID, reference or recipient, oldest first.
    /// It includes entries that the lookup does not show yet.
    pub fn positions(&self, name: &str) -> &[usize] {
        if name.is_empty() {
            return &[];
        }
        self.names.get(name).map_or(&[], Vec::as_slice)
    }

    /// Returns the entries that the lookup shows for an ID, a reference or a recipient, newest
    /// first.
    pub fn visible(&self, name: &str) -> Vec<&LoggedMessage> {
        let shown = self.positions(name).iter().rev().filter(|&&index| index < self.shown);
        shown.map(|&index| &self.entries[index]).collect()
    }
}
