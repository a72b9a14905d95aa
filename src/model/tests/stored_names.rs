//! The names in stored JSON are part of the ledger's format, and many differ from the Rust names. A
//! name that is no longer understood is dropped or refused, so each sample must survive a round
//! trip.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::model::*;

const AT: &str = "2027-01-15T08:00:00.000Z";

#[track_caller]
fn round_trip<T: Serialize + DeserializeOwned>(stored: &Value) -> T {
    let value: T = serde_json::from_value(stored.clone()).unwrap();
    assert_eq!(&json!(value), stored);
    value
}

#[test]
fn a_delivery_state_keeps_its_stored_names() {
    let call = json!({
        "number": 1, "vendor": "acme", "began": AT, "deadline": AT, "terms": 7,
        "verdict": { "doubt": "timeout" }, "reported": AT, "forgotten": true,
    });
    let accepted =
        json!({ "at": AT, "message_ids": ["m"], "told_by": "callback", "elsewhere": ["backup"] });
    let reconciliation = json!({
        "steps": 1, "last_step_at": AT, "last_look": "awaiting_witness", "no_look_before": AT,
        "asked_at": AT, "acknowledged_until": AT, "blind_since": AT,
        "hints": [{ "message_id": "m", "status": "sent", "created_at": AT }],
    });
    round_trip::<DeliveryState>(&json!({
        "calls": [call], "accepted": accepted, "inquiry": reconciliation, "entries": 3,
        "turned_away": true, "unlisted": true, "waits": { "backup": AT },
        "held": { "vendor": "acme", "kind": "sender", "at": AT },
        "recheck": { "tries": 1, "asked_at": AT, "not_before": AT },
        "recipients": [{ "kind": "bcc", "hash": -7, "delivery": "undelivered", "bounce": "hard" }],
        "resend": "by_person", "spent": "max_age", "stop": "stale",
    }));
    round_trip::<DeliveryState>(&json!({
        "half": { "decision": "commit", "asked": 1, "ask_after": AT, "abandoned": true },
        "finding": { "finding": "sent", "at": AT, "covers": 1 },
        "next": { "step": "look", "at": AT }, "renewal": { "after_call": 1, "at": AT },
        "home": "acme", "ended": AT, "end_is_known": true, "erasure": "wanted", "entries": 3,
    }));
    for conclusion in ["held", "hinted", "no_hint"] {
        round_trip::<LookupConclusion>(&json!(conclusion));
    }
    round_trip::<OrderingKey>(&json!({ "is_bare": true }));
    assert_eq!(Step::Lookup.to_string(), "look");
}

#[test]
fn a_vendor_control_keeps_its_stored_names() {
    let breaker = json!({
        "since": AT, "probe_at": AT, "probe_began": AT, "failed_probes": 1, "read_passed": true,
    });
    round_trip::<VendorControl>(&json!({
        "paused": null, "outage": breaker, "held_until": AT, "held_at": AT, "delayed_at": AT,
        "failures": 8, "failed_at": AT, "holds": 2, "requests": 3, "lookups": 4,
    }));
}

#[test]
fn history_events_keep_their_stored_and_served_names() {
    let identity = json!({ "kind": "http", "origin": "https://vendor.example", "fingerprint": 7 });
    let authorization = json!({ "by": "ada", "note": "asked for" });
    let receipt = json!({
        "source": "queue", "message_id": "m", "redelivered": false, "delivery_count": 1,
        "received_at": AT,
    });
    let events = [
        json!({ "event": "delivery", "receipt": receipt, "duplicate": false }),
        json!({ "event": "superseded", "mark": "stale", "by": "n-2" }),
        json!({ "event": "moved", "to": "backup", "was_shut": true }),
        json!({ "event": "call_started", "call": 1, "why": "first", "terms": identity }),
        json!({
            "event": "looked", "conclusion": "absent", "witness": AT,
            "hints": [{ "message_id": "m", "status": "sent", "created_at": AT }],
        }),
        json!({ "event": "resolved", "finding": "sent", "by": "ada", "note": "seen" }),
        json!({ "event": "finding_withdrawn", "by": "ada", "note": "wrong" }),
        json!({
            "event": "stated", "vendor": "acme", "by": "ada", "message_ids": [], "delivery": null,
            "code": "rejected", "cleared": 1,
        }),
        json!({ "event": "replayed", "child": "n-2", "warrant": authorization }),
        json!({
            "event": "replay_of", "original": { "notification": "n-1" }, "warrant": authorization,
        }),
        json!({
            "event": "forgotten", "call": 1, "vendor": "acme", "gap": { "since": AT, "until": AT },
        }),
    ];
    for stored in events {
        let event: HistoryEvent = round_trip(&stored);
        assert_eq!(stored["event"], <&str>::from(&event));
    }
}
