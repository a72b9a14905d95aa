//! The settings of a fault run, its schedule of faults, and its traffic.

use std::{ops::Range, time::Duration};

use fastrand::Rng;

use crate::rig::*;

/// One request can be delayed by a freeze and then by a stall. Together, these two limits must be
/// shorter than `settle`.
pub const LONGEST_FREEZE_MS: u64 = 6000;
pub const LONGEST_STALL_MS: u64 = 2500;

/// The keys of the tenants `shop`, `billing` and `support`.
pub const API_KEYS: [&str; 3] = [
    "shop-0123456789abcdef0123456789",
    "billing-0123456789abcdef0123456789",
    "support-0123456789abcdef0123456789",
];

const CONFIG: &str = "
    tls = { cert_file = 'server.pem', key_file = 'server.key' }
    default_route = 'acme'
    reconcile.delays = ['300ms', '1s', '2s']
    [vendors.acme]
    send.headers.Authorization = 'Bearer ${file:vendor-token}'
    timeout = '2s'
    retry = { attempts = 100, delays = ['200ms', '1s'] }
    breaker = { failures = 8, longest_probe = '2s' }
    lookup = { settle = '9s', settle_unwitnessed = '12s' }";

/// The mock's own faults, which come on top of the scheduled ones.
const VENDOR_FAULTS: Faults = Faults {
    reply_lost: 0.02,
    request_lost: 0.01,
    timeout: 0.001,
    server_error: 0.01,
    refuse: 0.005,
    lookup_lag: 0.001,
    ..Faults::NONE
};

/// Gives the rig the config that both runs share, and gives its mock some faults.
pub fn set_up(rig: &mut Rig) {
    rig.new_certificate();
    rig.write("vendor-token", "the first token");
    rig.set(CONFIG).mock.set_faults(VENDOR_FAULTS);
    for (tenant, key) in ["shop", "billing", "support"].iter().zip(API_KEYS) {
        rig.set(&format!("tenants.{tenant}.api_keys = ['{key}']"));
    }
}

pub struct Plan {
    pub notifications: usize,
    pub faults: usize,
    pub seed: u64,
}

/// One fault, and the notifications that are submitted while it happens.
pub struct ScheduledFault<F> {
    pub fault: F,
    pub numbers: Range<usize>,
    pub rng: Rng,
}

impl Plan {
    /// The environment variables `NOTIFICATIONS`, `FAULTS` and `SEED` override the defaults.
    pub fn with_defaults(notifications: usize, faults: usize) -> Self {
        let setting = |name| std::env::var(name).map(|value| value.parse::<usize>().unwrap()).ok();
        Self {
            notifications: setting("NOTIFICATIONS").unwrap_or(notifications),
            faults: setting("FAULTS").unwrap_or(faults),
            seed: setting("SEED").unwrap_or(1) as u64,
        }
    }

    /// Each kind of fault is used once before any kind is used again.
    pub fn schedule<F: Copy>(&self, kinds: &[F]) -> Vec<ScheduledFault<F>> {
        let mut rng = Rng::with_seed(self.seed);
        let mut unused_kinds = Vec::new();
        let first_number = |index| self.notifications * index / self.faults;
        let mut schedule = Vec::new();
        for index in 0..self.faults {
            if unused_kinds.is_empty() {
                unused_kinds = kinds.to_vec();
                rng.shuffle(&mut unused_kinds);
            }
            schedule.push(ScheduledFault {
                fault: unused_kinds.pop().unwrap(),
                numbers: first_number(index)..first_number(index + 1),
                rng: rng.fork(),
            });
        }
        schedule
    }
}

/// Sleeps for a random time. In a fault run, a sleep is part of the fault and waits for no
/// condition.
pub async fn sleep_within(rng: &mut Rng, millis: Range<u64>) {
    tokio::time::sleep(Duration::from_millis(rng.u64(millis))).await;
}

/// Submits the notifications with these numbers in chunks, over about a second. Each chunk is
/// submitted again until it is accepted.
pub async fn produce(
    numbers: impl IntoIterator<Item = usize>,
    mut submit: impl AsyncFnMut(&[Value]) -> Option<()>,
) {
    let notifications: Vec<_> =
        numbers.into_iter().map(|number| notification(&format!("n{number}"))).collect();
    for chunk in notifications.chunks(notifications.len().div_ceil(10).clamp(1, 1000)) {
        wait_for_some("the chunk is accepted", async || submit(chunk).await).await;
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
