//! Rebuilds a notification's facts from its history, when the stored ones are damaged.
//!
//! It keeps only what tells whether the message went out. That is too little to send it safely, so
//! the caller must also stop it.

use std::time::Duration;

use super::{
    Call, Conclusion, Doubt, Entry, Erasure, Event, Facts, Fingerprint, NoEffect, Time, Verdict,
    look::add_message_id,
    record::{Acceptance, FirstDoubt, StandingFinding},
};

impl Facts {
    /// `length` is the position of the last entry. `history` lacks those that cannot be read.
    pub fn salvage(history: &[Entry], length: u32, now: Time) -> Self {
        let mut facts = Self { entries: length, ..Self::default() };
        for entry in history {
            facts.recall(entry, now);
        }
        // An entry that is missing may have been a call.
        if history.len() < length as usize {
            let number = facts.calls.last().map_or(0, |call| call.number) + 1;
            facts.calls.push(call_in_doubt(number, now, now));
        }
        let doubt = facts.calls.iter().find(|call| call.is_in_doubt());
        facts.first_doubt = doubt.map(|call| FirstDoubt { at: call.began, call_began: call.began });
        facts.first_call_at = facts.calls.first().map(|call| call.began);
        // With its terms gone, it can be no witness for a lookup.
        facts.unlisted = true;
        facts
    }

    fn recall(&mut self, Entry { at, event, .. }: &Entry, now: Time) {
        match event {
            Event::CallStarted { call, .. } | Event::Forgotten { call, .. } => {
                self.calls.push(call_in_doubt(*call, *at, now));
            }
            Event::CallEnded { call, verdict, message_id, .. } => {
                if !matches!(verdict, Verdict::Doubt(_)) {
                    self.recall_verdict(*call, *verdict);
                }
                if *verdict == Verdict::Sent {
                    self.recall_acceptance(*at, message_id.as_slice());
                }
            }
            Event::Looked { conclusion: Conclusion::Found, message_ids, .. }
            | Event::Stated { code: None, message_ids, .. } => {
                self.recall_acceptance(*at, message_ids)
            }
            Event::CalledBack { message_id, .. } => {
                self.recall_acceptance(*at, message_id.as_slice())
            }
            Event::Looked { cleared, .. } => {
                for call in cleared {
                    self.recall_verdict(*call, Verdict::NoEffect(NoEffect::Absent));
                }
            }
            Event::Stated { cleared: Some(call), .. } => {
                self.recall_verdict(*call, Verdict::NoEffect(NoEffect::Refused));
            }
            Event::Resolved { finding, .. } => {
                let covers = self.calls.last().map_or(0, |call| call.number);
                self.finding = Some(StandingFinding { finding: *finding, at: *at, covers });
            }
            Event::FindingWithdrawn { .. } => self.finding = None,
            Event::Replayed { child, .. } => self.replayed_as = Some(child.clone()),
            Event::ErasureAsked { .. } => self.erasure = Some(Erasure::Wanted),
            Event::Erased => self.erasure = Some(Erasure::Done),
            _ => {}
        }
    }

    fn recall_verdict(&mut self, number: u32, verdict: Verdict) {
        if let Some(call) = self.calls.iter_mut().rfind(|call| call.number == number) {
            call.verdict = verdict;
        }
    }

    fn recall_acceptance(&mut self, at: Time, message_ids: &[String]) {
        let accepted = self.accepted.get_or_insert(Acceptance {
            at,
            message_ids: Vec::new(),
            delivery: None,
            told_by: None,
            elsewhere: Vec::new(),
        });
        for id in message_ids {
            add_message_id(&mut accepted.message_ids, id);
        }
    }
}

/// Its terms match no config, so no absence can clear it.
fn call_in_doubt(number: u32, began: Time, now: Time) -> Call {
    Call {
        number,
        vendor: None,
        began,
        deadline: now,
        terms: Fingerprint(0),
        verdict: Verdict::Doubt(Doubt::LeaseLapsed),
        reported: None,
        forgotten: false,
        extra_age: Duration::ZERO,
    }
}
