//! When a notification's content is no longer needed, and what is left without it.
//!
//! A sensitive notification, such as a login code, loses its content as soon as no further call can
//! be made. So does one in doubt that is to be erased. The recipient stays for as long as a lookup
//! may need it. `transition/erasure.rs` makes these changes.

use super::{message::Message, record::Record, state::State, time::Time};

/// The vendors' options that a lookup needs. Postmark searches only one stream at a time.
const LOOKUP_OPTIONS: [&str; 1] = ["MessageStream"];

impl Record {
    /// Whether the ledger still has what a call would send.
    pub fn has_content(&self) -> bool {
        !self.delivery_state.is_content_removed && !self.is_erased()
    }

    /// Whether the notification is UNKNOWN, and will get no further call. If it has no next step,
    /// only an operator could still resend it. That is left possible until it expires, but not for
    /// ever.
    pub(super) fn is_in_doubt_with_no_call_left(&self) -> bool {
        let delivery_state = &self.delivery_state;
        let is_barred = delivery_state.stop_mark.is_some() || delivery_state.refusal.is_some();
        let waits_for_ever = delivery_state.next.is_none() && self.expires_at.is_none();
        self.state() == State::Unknown
            && self.call_in_flight().is_none()
            && (is_barred || waits_for_ever)
    }

    /// Whether retention may erase the notification, which is either finished or has been in doubt
    /// since `cutoff`.
    pub fn may_be_erased_by(&self, cutoff: Time) -> bool {
        let is_old_doubt = self.unknown_since().is_some_and(|since| since <= cutoff)
            && self.last_called_at() <= cutoff;
        self.is_finished_by(cutoff) || (is_old_doubt && self.is_in_doubt_with_no_call_left())
    }

    /// Whether a timer must expire the notification even if it awaits no call, so that its content
    /// is removed on time.
    pub fn needs_expiry_timer(&self) -> bool {
        let delivery_state = &self.delivery_state;
        delivery_state.is_sensitive
            && delivery_state.stop_mark.is_none()
            && delivery_state.reconciliation.is_some()
            && self.call_in_flight().is_none()
    }

    /// Whether the doubt is about a short-lived secret that will not be sent again. Its recipient
    /// has asked for a new one by now, so no one needs to be woken.
    pub fn is_abandoned_code(&self) -> bool {
        let delivery_state = &self.delivery_state;
        delivery_state.is_sensitive
            && delivery_state.reconciliation.is_some()
            && delivery_state.stop_mark.is_some()
            && self.expires_at.is_some()
    }
}

impl Message {
    /// Whether `text` is a sentence, or shares with the message a word that could be a secret.
    pub fn may_be_quoted_in(&self, text: &str) -> bool {
        const SHORTEST_SECRET: usize = 4;
        let Ok(content) = serde_json::to_string(self) else { return true };
        let mut words = text.split(|character: char| !character.is_alphanumeric());
        text.contains(char::is_whitespace)
            || words.any(|word| word.len() >= SHORTEST_SECRET && content.contains(word))
    }

    /// Only what a lookup needs in order to find the message at its vendor.
    pub fn without_content(self) -> Self {
        let Self { to, cc, bcc, from, route, list, mut options, .. } = self;
        for of_vendor in options.values_mut() {
            of_vendor.retain(|name, _| {
                LOOKUP_OPTIONS.iter().any(|kept| kept.eq_ignore_ascii_case(name))
            });
        }
        Self {
            to,
            cc,
            bcc,
            from,
            route,
            list,
            options,
            is_content_removed: true,
            ..Self::default()
        }
    }
}
