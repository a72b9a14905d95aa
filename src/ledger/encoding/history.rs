//! Writes the start of a history as lines of short JSON, which travel in the notification's row.
//!
//! An entry's position is the number of its line. Once the column is full, later entries go to the
//! table `history_overflow`, so a long history does not make every change to its row slower.

use std::{borrow::Cow, collections::BTreeMap};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::json::{from_json, json};
use crate::{
    ledger::error::{LedgerError, Result},
    model::{CallReason, HistoryEntry, HistoryEvent, Reason, Time, VendorIdentity, Verdict},
};

/// The most bytes in the column.
const COLUMN_LIMIT: usize = 1024;

/// Milliseconds since the notification arrived.
type Offset = i64;

/// One entry, as it is written on a line of the column.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredEntry<'a> {
    /// It arrived, and was queued.
    Received,
    /// The first call started, under the vendor identity with this hash.
    Called(Offset, i64),
    /// The first call succeeded, with this status and message ID.
    Sent(Offset, Option<u16>, Option<Cow<'a, str>>),
    Full(Time, Reason, Box<Cow<'a, HistoryEvent>>),
}

/// The vendor identities that some lines refer to, by their hashes.
#[derive(Default)]
pub struct Identities(pub BTreeMap<i64, VendorIdentity>);

impl Identities {
    /// Adds the identity if it is new, and returns its hash.
    fn intern(&mut self, identity: &VendorIdentity) -> i64 {
        if let Some((hash, _)) = self.0.iter().find(|(_, known)| *known == identity) {
            return *hash;
        }
        // Six bytes are ample for the few identities that one ledger ever has.
        let digest = Sha256::digest(json(identity));
        let hash = digest[..6].iter().fold(0, |hash, byte| hash << 8 | i64::from(*byte));
        self.0.insert(hash, identity.clone());
        hash
    }
}

/// The value of the `history` column.
#[derive(Clone, Default)]
pub struct HistoryColumn(pub String);

impl HistoryColumn {
    pub fn entry_count(&self) -> usize {
        self.0.bytes().filter(|byte| *byte == b'\n').count()
    }

    /// Returns false, and adds nothing, if the entry belongs in the overflow table.
    pub fn append(
        &mut self,
        entry: &HistoryEntry,
        created_at: Time,
        identities: &mut Identities,
    ) -> bool {
        if entry.position as usize != self.entry_count() + 1 {
            return false;
        }
        let line = json(&to_line(entry, created_at, identities));
        let fits = self.0.len() + line.len() < COLUMN_LIMIT;
        if fits {
            self.0.extend([&line, "\n"]);
        }
        fits
    }

    /// One result for each position, so that a damaged entry does not hide the others.
    pub fn entries(&self, created_at: Time, identities: &Identities) -> Vec<Result<HistoryEntry>> {
        let read = |(position, text)| {
            from_line(from_json("history", text)?, position, created_at, identities)
        };
        (1..).zip(self.0.lines()).map(read).collect()
    }
}

fn to_line<'a>(
    entry: &'a HistoryEntry,
    created_at: Time,
    identities: &mut Identities,
) -> StoredEntry<'a> {
    let offset = entry.at.millis() - created_at.millis();
    match (entry.reason, &entry.event) {
        (Reason::Queued, HistoryEvent::Received) if offset == 0 => StoredEntry::Received,
        (
            Reason::InFlight,
            HistoryEvent::CallStarted { call: 1, why: CallReason::First, identity },
        ) => StoredEntry::Called(offset, identities.intern(identity)),
        (
            Reason::Accepted,
            HistoryEvent::CallEnded {
                call: 1,
                verdict: Verdict::Sent,
                status,
                code: None,
                message_id,
                not_before: None,
                refused_recipients,
            },
        ) if refused_recipients.is_empty() => {
            StoredEntry::Sent(offset, *status, message_id.as_deref().map(Cow::Borrowed))
        }
        (reason, event) => StoredEntry::Full(entry.at, reason, Box::new(Cow::Borrowed(event))),
    }
}

fn from_line(
    line: StoredEntry,
    position: u32,
    created_at: Time,
    identities: &Identities,
) -> Result<HistoryEntry> {
    let time = |offset: Offset| Time::from_millis(created_at.millis().saturating_add(offset));
    let (at, reason, event) = match line {
        StoredEntry::Received => (created_at, Reason::Queued, HistoryEvent::Received),
        StoredEntry::Called(offset, hash) => {
            let missing = || LedgerError::Unreadable("a call's vendor identity is missing".into());
            let identity = identities.0.get(&hash).ok_or_else(missing)?.clone();
            let event = HistoryEvent::CallStarted { call: 1, why: CallReason::First, identity };
            (time(offset), Reason::InFlight, event)
        }
        StoredEntry::Sent(offset, status, message_id) => {
            let event = HistoryEvent::CallEnded {
                call: 1,
                verdict: Verdict::Sent,
                status,
                code: None,
                message_id: message_id.map(Cow::into_owned),
                not_before: None,
                refused_recipients: Vec::new(),
            };
            (time(offset), Reason::Accepted, event)
        }
        StoredEntry::Full(at, reason, event) => (at, reason, event.into_owned()),
    };
    Ok(HistoryEntry { position, at, reason, event })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Actor, IdentityFingerprint};

    fn entry(position: u32, millis: i64, reason: Reason, event: HistoryEvent) -> HistoryEntry {
        HistoryEntry { position, at: Time::from_millis(millis), reason, event }
    }

    fn note(position: u32, note: &str) -> HistoryEntry {
        let event = HistoryEvent::Noted { by: Actor("ada".into()), note: note.into() };
        entry(position, 2000, Reason::Accepted, event)
    }

    #[test]
    fn each_form_of_a_line_keeps_its_spelling_and_reads_back_unchanged() {
        let identity = VendorIdentity {
            kind: "http".into(),
            origin: "https://acme.test".into(),
            account: None,
            key_window_ms: None,
            fingerprint: IdentityFingerprint(7),
        };
        let started = HistoryEvent::CallStarted { call: 1, why: CallReason::First, identity };
        let ended = HistoryEvent::CallEnded {
            call: 1,
            verdict: Verdict::Sent,
            status: Some(200),
            code: None,
            message_id: Some("m1".into()),
            not_before: None,
            refused_recipients: Vec::new(),
        };
        let entries = [
            entry(1, 1000, Reason::Queued, HistoryEvent::Received),
            entry(2, 1020, Reason::InFlight, started),
            entry(3, 1090, Reason::Accepted, ended),
            note(4, "two\nlines"),
        ];
        let created_at = Time::from_millis(1000);
        let mut identities = Identities::default();
        let mut column = HistoryColumn::default();

        for entry in &entries {
            assert!(column.append(entry, created_at, &mut identities));
        }

        let hash = identities.0.keys().next().unwrap();
        let expected = [
            r#""received""#,
            &format!(r#"{{"called":[20,{hash}]}}"#),
            r#"{"sent":[90,200,"m1"]}"#,
            r#"{"full":["1970-01-01T00:00:02.000Z","accepted",{"event":"noted","by":"ada","note":"two\nlines"}]}"#,
        ];
        assert_eq!(column.0.lines().collect::<Vec<_>>(), expected);
        let read: Result<Vec<_>> = column.entries(created_at, &identities).into_iter().collect();
        assert_eq!(read.unwrap(), entries);
    }

    #[test]
    fn once_an_entry_has_overflowed_every_later_one_does() {
        let mut column = HistoryColumn::default();
        let notes = [note(1, "short"), note(2, &"x".repeat(COLUMN_LIMIT)), note(3, "short")];

        let fitted = notes
            .map(|entry| column.append(&entry, Time::from_millis(0), &mut Identities::default()));

        assert_eq!(fitted, [true, false, false]);
    }
}
