//! Rebuilds a notification's delivery state from its history, when the stored state is damaged.
//!
//! Only what shows whether the message went out is rebuilt. That is too little to send the message
//! safely, so the caller must also stop the notification.

use std::time::Duration;

use super::{
    call::{Call, Doubt, NoEffect, Verdict},
    delivery_state::{Acceptance, DeliveryState, Erasure, FirstDoubt, RecordedResolution},
    history::{HistoryEntry, HistoryEvent},
    ids::IdentityFingerprint,
    lookup::{LookupConclusion, add_message_id},
    time::Time,
};

impl DeliveryState {
    /// `length` is the position of the last entry. `history` lacks the entries that cannot be read.
    pub fn salvage(history: &[HistoryEntry], length: u32, now: Time) -> Self {
        let mut salvaged = Self { history_len: length, ..Self::default() };
        for entry in history {
            salvaged.salvage_entry(entry, now);
        }
        // An entry that is missing may have been a call.
        if history.len() < length as usize {
            let number = salvaged.calls.last().map_or(0, |call| call.number) + 1;
            salvaged.calls.push(call_in_doubt(number, now, now));
        }
        let doubt = salvaged.calls.iter().find(|call| call.is_in_doubt());
        salvaged.first_doubt =
            doubt.map(|call| FirstDoubt { at: call.began, call_began: call.began });
        salvaged.first_call_at = salvaged.calls.first().map(|call| call.began);
        // The vendor identity of its calls is lost, so the notification must not serve as a canary.
        salvaged.hidden_from_lookup = true;
        salvaged
    }

    fn salvage_entry(&mut self, HistoryEntry { at, event, .. }: &HistoryEntry, now: Time) {
        match event {
            HistoryEvent::CallStarted { call, .. } | HistoryEvent::ForgottenCall { call, .. } => {
                self.calls.push(call_in_doubt(*call, *at, now));
            }
            HistoryEvent::CallEnded { call, verdict, message_id, .. } => {
                if !matches!(verdict, Verdict::Doubt(_)) {
                    self.salvage_verdict(*call, *verdict);
                }
                if *verdict == Verdict::Sent {
                    self.salvage_acceptance(*at, message_id.as_slice());
                }
            }
            HistoryEvent::LookedUp { conclusion: LookupConclusion::Found, message_ids, .. }
            | HistoryEvent::StatementListed { code: None, message_ids, .. } => {
                self.salvage_acceptance(*at, message_ids)
            }
            HistoryEvent::CalledBack { message_id, .. } => {
                self.salvage_acceptance(*at, message_id.as_slice())
            }
            HistoryEvent::LookedUp { cleared, .. } => {
                for call in cleared {
                    self.salvage_verdict(*call, Verdict::NoEffect(NoEffect::Absent));
                }
            }
            HistoryEvent::StatementListed { cleared: Some(call), .. } => {
                self.salvage_verdict(*call, Verdict::NoEffect(NoEffect::Refused));
            }
            HistoryEvent::Resolved { resolution, message_id, .. } => {
                let last_covered_call = self.calls.last().map_or(0, |call| call.number);
                self.resolution = Some(RecordedResolution {
                    outcome: *resolution,
                    at: *at,
                    last_covered_call,
                    message_id: message_id.clone(),
                });
            }
            HistoryEvent::ResolutionWithdrawn { .. } => self.resolution = None,
            HistoryEvent::Replayed { child, .. } => self.replayed_as = Some(child.clone()),
            HistoryEvent::ErasureAsked { .. } => self.erasure = Some(Erasure::Requested),
            HistoryEvent::MarkedSensitive => self.is_sensitive = true,
            HistoryEvent::ContentRemoved => self.is_content_removed = true,
            HistoryEvent::Erased => self.erasure = Some(Erasure::Done),
            _ => {}
        }
    }

    fn salvage_verdict(&mut self, number: u32, verdict: Verdict) {
        if let Some(call) = self.calls.iter_mut().rfind(|call| call.number == number) {
            call.verdict = verdict;
        }
    }

    fn salvage_acceptance(&mut self, at: Time, message_ids: &[String]) {
        let accepted = self.accepted.get_or_insert(Acceptance::new(at));
        for id in message_ids {
            add_message_id(&mut accepted.message_ids, id);
        }
    }
}

/// The call's fingerprint matches no config, so no absence can clear it.
fn call_in_doubt(number: u32, began: Time, now: Time) -> Call {
    Call {
        number,
        vendor: None,
        began,
        deadline: now,
        fingerprint: IdentityFingerprint(0),
        verdict: Verdict::Doubt(Doubt::LeaseLapsed),
        reported_at: None,
        forgotten: false,
        extra_age: Duration::ZERO,
    }
}
