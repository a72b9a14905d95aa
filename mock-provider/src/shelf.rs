//! The messages that the vendor's own records show, which may be fewer than it has delivered.

use std::{collections::HashMap, time::Instant};

use jiff::Timestamp;

use crate::Delivered;

/// A message, as the vendor holds it.
#[derive(Clone, Default)]
pub(crate) struct Entry {
    pub message: Delivered,
    pub at: Timestamp,
    pub bounced: bool,
    /// Twilio's status callback, or Postmark's stream.
    pub extra: String,
}

impl Entry {
    pub fn new(reference: &str, to: &str, body: &str) -> Self {
        let message = Delivered {
            id: String::new(),
            reference: reference.into(),
            to: to.into(),
            body: body.into(),
        };
        Self { message, at: Timestamp::now(), ..Self::default() }
    }

    pub fn fate<'a>(&self, delivered: &'a str, bounced: &'a str) -> &'a str {
        if self.bounced { bounced } else { delivered }
    }
}

#[derive(Default)]
pub(crate) struct Shelf {
    pub entries: Vec<Entry>,
    /// For each entry, when it first shows. It never shows before an earlier one.
    visible_at: Vec<Instant>,
    /// By ID, reference and recipient alike.
    names: HashMap<String, Vec<usize>>,
    /// How many entries a lookup may see.
    pub shown: usize,
}

impl Shelf {
    pub fn add(&mut self, entry: Entry, due: Instant) -> usize {
        let Delivered { id, reference, to, .. } = &entry.message;
        for name in [id, reference, to] {
            self.names.entry(name.clone()).or_default().push(self.entries.len());
        }
        self.visible_at.push(self.visible_at.last().map_or(due, |&earlier| earlier.max(due)));
        self.entries.push(entry);
        self.entries.len() - 1
    }

    pub fn due_by_now(&self) -> usize {
        self.visible_at.partition_point(|&visible| visible <= Instant::now())
    }

    /// Oldest first, whether they show yet or not.
    pub fn positions(&self, name: &str) -> &[usize] {
        self.names.get(name).filter(|_| !name.is_empty()).map_or(&[], Vec::as_slice)
    }

    /// What shows under an ID, a reference or a recipient, newest first.
    pub fn under(&self, name: &str) -> Vec<&Entry> {
        let shown = self.positions(name).iter().rev().filter(|&&index| index < self.shown);
        shown.map(|&index| &self.entries[index]).collect()
    }
}
