//! What the mock offers, and how often it misbehaves.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use crate::Dialect;

#[derive(Clone, Copy, Debug)]
pub struct Behaviour {
    pub dialect: Dialect,
    /// Whether a repeated key gets the first answer again and sends nothing, if the dialect has one.
    pub key: bool,
    pub lookup: bool,
    pub faults: Faults,
    /// How late a lagging message shows in the lookup.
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

/// Each is a share from 0 to 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Faults {
    /// Of calls: delivered, and then the connection is closed, reset, or cut mid-body.
    pub reply_lost: f64,
    /// Of calls: the connection is closed, and nothing is delivered.
    pub request_lost: f64,
    /// Of calls: delivered, and never answered.
    pub timeout: f64,
    /// Of calls: delivered, and answered with a 5xx.
    pub server_error: f64,
    /// Of calls: answered with a 503, and nothing is delivered. At 1, lookups get it too.
    pub unavailable: f64,
    /// Of calls: throttled.
    pub throttle: f64,
    /// Of messages: refused on every call, as for a number that does not exist.
    pub refuse: f64,
    /// Of messages: shown late by the lookup, as is everything accepted after it meanwhile.
    pub lookup_lag: f64,
    /// Of messages: never called back about.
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

    pub fn check(self) -> Result<Self, &'static str> {
        let of_calls = self.of_calls().map(|(share, _)| share);
        if !of_calls
            .iter()
            .chain([&self.refuse, &self.lookup_lag, &self.callback_lost])
            .all(|share| (0.0..=1.0).contains(share))
        {
            return Err("each rate is a share from 0 to 1, so write 5% as 0.05");
        }
        if of_calls.iter().sum::<f64>() > 1.0 + 1e-9 {
            return Err("a call has one fault at most, so those rates must add up to 1 or less");
        }
        Ok(self)
    }

    pub(crate) fn pick(self, mut draw: f64) -> Option<Fault> {
        let mut faults = self.of_calls().into_iter();
        faults.find_map(|(share, fault)| {
            draw -= share;
            (draw < 0.0).then_some(fault)
        })
    }

    fn of_calls(self) -> [(f64, Fault); 6] {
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
    /// Dice that depend only on the seed and on what they are thrown for. So two senders meet the
    /// same faults, in whatever order they call.
    pub(crate) fn dice(&self, thrown_for: impl Hash) -> fastrand::Rng {
        let mut hasher = DefaultHasher::new();
        (self.seed, thrown_for).hash(&mut hasher);
        fastrand::Rng::with_seed(hasher.finish())
    }
}
