//! Writes a delivery state as short JSON, such as `{"queued":[1,0]}`.
//!
//! A notification whose first call succeeds passes through three states, and each has a short form.
//! A short form is used only if reading it gives exactly the same state back.

use std::{borrow::Cow, time::Duration};

use serde::{Deserialize, Serialize};

use super::json::{from_json, json};
use crate::{
    ledger::error::Result,
    model::{
        Acceptance, Call, DeliveryOutcome, DeliveryState, Erasure, IdentityFingerprint, Record,
        Step, Time, VendorName, Verdict,
    },
};

/// What a short form leaves out, because other columns of the row have it.
pub struct RowContext<'a> {
    pub created_at: Time,
    /// The vendor, if the notification has a route.
    pub routed_vendor: Option<&'a VendorName>,
    pub message_id: Option<&'a str>,
}

/// Milliseconds since the notification arrived.
type Offset = i64;

/// When the first call began, its deadline, and its vendor identity.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct FirstCall(Offset, Offset, IdentityFingerprint);

/// Each short form starts with the length of the history.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stored<'a> {
    /// The first call is due at this time.
    Queued(u32, Offset),
    /// The first call is in flight.
    Calling(u32, FirstCall),
    /// The first call succeeded at this time. Then come its delivery and its erasure, if any.
    Sent(u32, FirstCall, Offset, Option<DeliveryOutcome>, Option<Erasure>),
    Full(Box<Cow<'a, DeliveryState>>),
}

pub fn encode(record: &Record) -> String {
    let state = &record.delivery_state;
    let row = RowContext {
        created_at: record.created_at,
        routed_vendor: record.route.as_ref().map(|_| &record.vendor),
        message_id: record.vendor_message_id(),
    };
    match short_form(state, &row) {
        Some(short) if *expand(&short, &row) == *state => json(&short),
        _ => json(&Stored::Full(Box::new(Cow::Borrowed(state)))),
    }
}

pub fn decode(text: &str, row: &RowContext) -> Result<DeliveryState> {
    Ok(match from_json("state", text)? {
        Stored::Full(state) => state.into_owned(),
        short => expand(&short, row).into_owned(),
    })
}

/// The column's value for a state that is already JSON, whether or not that JSON can be read.
pub fn wrap_json(state: &str) -> String {
    format!(r#"{{"full":{state}}}"#)
}

/// The only short form that could stand for this state.
fn short_form(state: &DeliveryState, row: &RowContext) -> Option<Stored<'static>> {
    let offset = |time: Time| time.millis() - row.created_at.millis();
    let entries = state.history_len;
    let Some(call) = state.calls.first() else {
        return Some(Stored::Queued(entries, offset(state.next?.at)));
    };
    let call = FirstCall(offset(call.began), offset(call.deadline), call.fingerprint);
    Some(match &state.accepted {
        None => Stored::Calling(entries, call),
        Some(accepted) => {
            Stored::Sent(entries, call, offset(accepted.at), accepted.delivery, state.erasure)
        }
    })
}

fn expand<'a>(stored: &'a Stored, row: &RowContext) -> Cow<'a, DeliveryState> {
    let time = |offset: Offset| Time::from_millis(row.created_at.millis().saturating_add(offset));
    let first_call = |FirstCall(began, deadline, fingerprint), verdict, reported_at| Call {
        number: 1,
        vendor: row.routed_vendor.cloned(),
        began: time(began),
        deadline: time(deadline),
        fingerprint,
        verdict,
        reported_at,
        forgotten: false,
        extra_age: Duration::ZERO,
    };
    let empty = DeliveryState::default();
    Cow::Owned(match *stored {
        Stored::Full(ref state) => return Cow::Borrowed(state),
        Stored::Queued(history_len, due) => {
            DeliveryState { history_len, next: Some(Step::Call.at(time(due))), ..empty }
        }
        Stored::Calling(history_len, call) => {
            let call = first_call(call, Verdict::InFlight, None);
            DeliveryState {
                history_len,
                first_call_at: Some(call.began),
                next: Some(Step::LapseLease.at(call.lease_end())),
                calls: vec![call],
                ..empty
            }
        }
        Stored::Sent(history_len, call, sent, delivery, erasure) => {
            let call = first_call(call, Verdict::Sent, Some(time(sent)));
            let message_ids = row.message_id.map(String::from).into_iter().collect();
            DeliveryState {
                history_len,
                first_call_at: Some(call.began),
                calls: vec![call],
                accepted: Some(Acceptance { message_ids, delivery, ..Acceptance::new(time(sent)) }),
                erasure,
                ..empty
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{OrderingKey, Priority, Seq};

    const CREATED_AT: &str = "2026-01-01T00:00:00Z";

    fn record(delivery_state: DeliveryState) -> Record {
        Record {
            seq: Seq(1),
            tenant: "shop".parse().unwrap(),
            id: "n".parse().unwrap(),
            key: uuid::Uuid::nil().to_string().parse().unwrap(),
            vendor: "acme".parse().unwrap(),
            route: Some("sms".parse().unwrap()),
            created_at: CREATED_AT.parse().unwrap(),
            send_at: None,
            expires_at: None,
            priority: Priority::Normal,
            ordering_key: OrderingKey::default(),
            delivery_state,
        }
    }

    fn read(text: &str) -> DeliveryState {
        let vendor = "acme".parse().unwrap();
        let created_at = CREATED_AT.parse().unwrap();
        let row = RowContext { created_at, routed_vendor: Some(&vendor), message_id: Some("m1") };
        decode(text, &row).unwrap()
    }

    #[test]
    fn each_short_form_keeps_its_meaning() {
        let call = r#""number":1,"vendor":"acme","began":"2026-01-01T00:00:00.020Z",
            "deadline":"2026-01-01T00:00:10.020Z","terms":-7"#;
        let first_call_at = r#""first_call_at":"2026-01-01T00:00:00.020Z""#;
        let cases = [
            (
                r#"{"queued":[1,5000]}"#,
                r#"{"entries":1,"next":{"step":"call","at":"2026-01-01T00:00:05Z"}}"#.to_owned(),
            ),
            (
                r#"{"calling":[2,[20,10020,-7]]}"#,
                format!(
                    r#"{{"entries":2,"calls":[{{{call},"verdict":"in_flight"}}],{first_call_at},
                    "next":{{"step":"lapse_lease","at":"2026-01-01T00:00:13.020Z"}}}}"#
                ),
            ),
            (
                r#"{"sent":[4,[20,10020,-7],90,"delivered",null]}"#,
                format!(
                    r#"{{"entries":4,{first_call_at},
                    "calls":[{{{call},"verdict":"sent","reported":"2026-01-01T00:00:00.090Z"}}],
                    "accepted":{{"at":"2026-01-01T00:00:00.090Z","message_ids":["m1"],
                                 "delivery":"delivered"}}}}"#
                ),
            ),
        ];
        for (short, full) in cases {
            assert_eq!(read(short), read(&wrap_json(&full)));
            assert_eq!(encode(&record(read(short))), short);
        }
    }

    #[test]
    fn a_state_with_anything_that_its_short_form_lacks_is_written_in_full() {
        let mut state = read(r#"{"sent":[3,[20,10020,-7],90,null,null]}"#);
        state.hidden_from_lookup = true;

        let text = encode(&record(state.clone()));

        assert!(text.starts_with(r#"{"full":"#), "{text}");
        assert_eq!(read(&text), state);
    }
}
