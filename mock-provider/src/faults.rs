//! The settings of the mock: which features it has, and how often each fault happens.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use crate::Dialect;

/// The settings that a mock starts with.
#[derive(Clone, Copy, Debug)]
pub struct Behaviour {
    pub dialect: Dialect,
    /// Whether idempotency keys work, in a dialect that has them. A request with a key that was
    /// used before then gets the first reply again, and sends nothing.
    pub key: bool,
    /// Whether the lookup routes exist.
    pub lookup: bool,
    pub faults: Faults,
    /// How long the `lookup_lag` fault hides a message from the lookup.
    pub lag: Duration,
    pub seed: u64,
}

impl Default for Behaviour {
    fn default() -> Self {
        Self {
            dialect: Dialect::Plain,
            key: true,
            lookup: true,
            faults: Faults::default(),
            lag: Duration::from_secs(1),
            seed: 1,
        }
    }
}

/// How often each fault happens, as a share from 0 to 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Faults {
    /// Calls whose message is delivered, but whose connection is then closed, reset or cut short.
    pub reply_lost: f64,
    /// Calls whose connection is closed, with nothing delivered.
    pub request_lost: f64,
    /// Calls whose message is delivered, but which never get a reply.
    pub timeout: f64,
    /// Calls whose message is delivered, but which get a 5xx.
    pub server_error: f64,
    /// Calls that get a 503, with nothing delivered. At a share of 1, lookups get a 503 too.
    pub unavailable: f64,
    /// Calls that get the vendor's rate limit error.
    pub throttle: f64,
    /// Messages that are refused on every call, as if the number did not exist.
    pub refuse: f64,
    /// Messages that the lookup shows late. Messages accepted after one are held back behind it.
    pub lookup_lag: f64,
    /// Messages for which no callback is posted.
    pub callback_lost: f64,
}

#[derive(Clone, Copy)]
pub(crate) enum Fault {
    ReplyLost,
    RequestLost,
    Timeout,
    ServerError,
    Unavailable,
    Throttle,
}

impl Faults {
    pub const NONE: Self = Self {
        reply_lost: 0.0,
        request_lost: 0.0,
        timeout: 0.0,
        server_error: 0.0,
        unavailable: 0.0,
        throttle: 0.0,
        refuse: 0.0,
        lookup_lag: 0.0,
        callback_lost: 0.0,
    };

    /// A third of calls go wrong.
    pub const ROUGH: Self = Self {
        reply_lost: 0.12,
        request_lost: 0.05,
        timeout: 0.04,
        server_error: 0.10,
        unavailable: 0.0,
        throttle: 0.01,
        refuse: 0.02,
        lookup_lag: 0.01,
        callback_lost: 0.2,
    };

    /// Refuses shares that are out of range.
    pub fn check(self) -> Result<Self, &'static str> {
        let call_faults = self.call_faults().map(|(share, _)| share);
        if !call_faults
            .iter()
            .chain([&self.refuse, &self.lookup_lag, &self.callback_lost])
            .all(|share| (0.0..=1.0).contains(share))
        {
            return Err("each rate is a share from 0 to 1, so write 5% as 0.05");
        }
        if call_faults.iter().sum::<f64>() > 1.0 + 1e-9 {
            return Err("a call has one fault at most, so those rates must add up to 1 or less");
        }
        Ok(self)
    }

    /// Chooses the fault of one call, given a random number from 0 to 1.
    pub(crate) fn pick(self, mut draw: f64) -> Option<Fault> {
        for (share, fault) in self.call_faults() {
            draw -= share;
            if draw < 0.0 {
                return Some(fault);
            }
        }
        None
    }

    fn call_faults(self) -> [(f64, Fault); 6] {
        [
            (self.reply_lost, Fault::ReplyLost),
            (self.request_lost, Fault::RequestLost),
            (self.timeout, Fault::Timeout),
            (self.server_error, Fault::ServerError),
            (self.throttle, Fault::Throttle),
            (self.unavailable, Fault::Unavailable),
        ]
    }
}

impl Behaviour {
    /// Returns a random number generator that depends only on the seed and on `subject`. Two
    /// senders of the same messages therefore meet the same faults, in whatever order they call.
    pub(crate) fn rng(&self, subject: impl Hash) -> fastrand::Rng {
        let mut hasher = DefaultHasher::new();
        (self.seed, subject).hash(&mut hasher);
        fastrand::Rng::with_seed(hasher.finish())
    }
}
