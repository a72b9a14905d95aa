//! Checks a Mailgun webhook.
//!
//! Mailgun signs only a timestamp and a random token, so anyone who has seen one post could put
//! another event beside its signature. We therefore refuse an old timestamp, and remember which
//! event each recent token came with. That memory is this process's own.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use crate::providers::{
    callback::{CallbackRequest, OfflineVerifier},
    common::{json, verifiers},
};

pub struct MailgunSignature {
    keys: Vec<String>,
    max_age: Duration,
    /// Its key is secret, so no one can make two events with the same hash.
    hasher: RandomState,
    seen: Mutex<SeenSignatures>,
}

/// The hash of each event, by the hash of its signature. `older` is dropped whole once all of its
/// signatures are too old to pass.
struct SeenSignatures {
    since: Instant,
    recent: HashMap<u64, u64>,
    older: HashMap<u64, u64>,
}

impl MailgunSignature {
    pub fn new(keys: Vec<String>, max_age: Duration) -> Self {
        let seen =
            SeenSignatures { since: Instant::now(), recent: HashMap::new(), older: HashMap::new() };
        Self { keys, max_age, hasher: RandomState::new(), seen: Mutex::new(seen) }
    }

    /// Mailgun's own retry has the same event, so it passes.
    fn is_first_event_for(&self, signature: &[u8], event: &str) -> bool {
        let signature = self.hasher.hash_one(signature);
        let event = self.hasher.hash_one(event);
        let mut seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        // A timestamp may be ahead of our clock too, so a signature can pass for twice `max_age`.
        if seen.since.elapsed() > self.max_age * 2 {
            seen.older = std::mem::take(&mut seen.recent);
            seen.since = Instant::now();
        }
        let first = match seen.older.get(&signature) {
            Some(first) => *first,
            None => *seen.recent.entry(signature).or_insert(event),
        };
        first == event
    }
}

impl OfflineVerifier for MailgunSignature {
    fn is_genuine(&self, request: &CallbackRequest) -> bool {
        let post = request.fields();
        let [Some(timestamp), Some(token), Some(signature)] = ["timestamp", "token", "signature"]
            .map(|name| json::scalar_text(&post["signature"][name]))
        else {
            return false;
        };
        let Ok(signature) = hex::decode(signature) else { return false };
        verifiers::is_recent(&timestamp, self.max_age)
            && verifiers::is_hmac_of(
                &signature,
                format!("{timestamp}{token}").as_bytes(),
                &self.keys,
            )
            && self.is_first_event_for(&signature, &post["event-data"].to_string())
    }
}
