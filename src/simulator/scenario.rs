//! The setup that a seed chooses: the gateways, the features of each vendor, and the config file
//! that describes them.

use std::fmt::Write;

use fastrand::Rng;

/// The sender that some notifications supply, which a vendor refuses now and then.
pub const OWN_SENDER: &str = "news";
/// The sender of a bad config, which every vendor refuses.
pub const MISTYPED_SENDER: &str = "shpo";

pub const TENANTS: [&str; 2] = ["shop", "ads"];

/// Longer than any run, in milliseconds.
pub const FOR_EVER: u64 = 86_400_000;
pub const LONGEST_TIMEOUT: u64 = 1000;
pub const AMPLE_ATTEMPTS: u32 = 1000;

/// Times are in milliseconds.
#[derive(Clone, Debug)]
pub struct Scenario {
    pub gateways: usize,
    pub vendors: Vec<VendorFeatures>,
    pub resends_on_doubt: bool,
    /// Whether the default route has `sensitive = true`.
    pub is_sensitive: bool,
    pub attempts: u32,
    pub max_age: u64,
    /// Whether a config change has changed the identity of a vendor.
    pub identity_changed: bool,
    /// Whether a config has ever left out a vendor's lookup.
    pub lookup_was_left_out: bool,
    timeout: u64,
    concurrency: u32,
    rate: Option<u32>,
    breaker: u32,
    delays: &'static str,
    route_is_reversed: bool,
}

#[derive(Clone, Debug)]
pub struct VendorFeatures {
    pub name: &'static str,
    pub settle: u64,
    pub key_window: Option<u64>,
    pub lookup: Option<Lookup>,
    pub calls_back: bool,
    // The fields below describe only the config, and not the vendor itself.
    account: u32,
    omission: Option<Omission>,
}

#[derive(Clone, Copy, Debug)]
pub struct Lookup {
    pub settle_unwitnessed: u64,
    pub retention: u64,
    pub lists_refusals: bool,
    pub holds_absence: bool,
}

/// What a bad deploy has left out of a vendor's config.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Omission {
    Key,
    Lookup,
    Password,
    Sender,
    Everything,
}

pub fn one_of<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

impl Scenario {
    pub fn draw(rng: &mut Rng) -> Self {
        let names = &["acme", "backup"][..rng.usize(1..=2)];
        Self {
            gateways: rng.usize(1..=3),
            vendors: names.iter().map(|name| VendorFeatures::draw(name, rng)).collect(),
            resends_on_doubt: rng.u8(..6) == 0,
            is_sensitive: rng.u8(..5) == 0,
            attempts: one_of(rng, &[1, 3, AMPLE_ATTEMPTS, AMPLE_ATTEMPTS, AMPLE_ATTEMPTS]),
            max_age: one_of(rng, &[5000, FOR_EVER, FOR_EVER, FOR_EVER]),
            identity_changed: false,
            lookup_was_left_out: false,
            timeout: one_of(rng, &[200, 500, LONGEST_TIMEOUT]),
            concurrency: one_of(rng, &[1, 3, 16]),
            rate: one_of(rng, &[None, None, None, Some(20)]),
            breaker: one_of(rng, &[2, 8]),
            delays: one_of(rng, &["'50ms', '200ms', '1s'", "'300ms', '700ms'", "'1s', '2s'"]),
            route_is_reversed: false,
        }
    }

    /// Changes the config at random. Each gateway reads the new config when it next starts.
    pub fn change(&mut self, rng: &mut Rng) {
        use Omission::*;
        let vendor = rng.usize(..self.vendors.len());
        let omissions = [Key, Lookup, Password, Sender, Everything];
        let omission = one_of(rng, &omissions[..if vendor == 0 { 4 } else { 5 }]);
        let features = &mut self.vendors[vendor];
        match rng.u8(..6) {
            0 => self.timeout = rng.u64(200..=LONGEST_TIMEOUT),
            1 => self.route_is_reversed ^= true,
            2 => {
                features.account ^= 1;
                self.identity_changed = true;
            }
            3 => features.omission = None,
            _ => {
                features.omission = Some(omission);
                self.identity_changed |= omission == Key && features.key_window.is_some();
                self.lookup_was_left_out |= omission == Lookup;
            }
        }
    }

    pub fn correct_config(&mut self) {
        self.vendors.iter_mut().for_each(|features| features.omission = None);
    }

    /// Writes the config of one process. Its URLs and credentials hold the number of that process,
    /// so that the network can tell who made a request.
    pub fn config(&self, process: usize) -> String {
        let Self { attempts, max_age, timeout, concurrency, breaker, delays, .. } = self;
        let vendors =
            self.vendors.iter().filter(|vendor| vendor.omission != Some(Omission::Everything));
        let mut route: Vec<_> = vendors.clone().map(|features| features.name).collect();
        if self.route_is_reversed {
            route.reverse();
        }
        let on_doubt = if self.resends_on_doubt { "resend" } else { "wait" };
        let sensitive = self.is_sensitive;
        let mut config = format!(
            "namespace = 'simulated'
             default_route = 'any'
             routes.any = {{ vendors = {route:?}, on_doubt = '{on_doubt}', sensitive = {sensitive} }}
             reconcile.delays = [{delays}]\n"
        );
        for (tenant, weight) in TENANTS.iter().zip([3, 1]) {
            let _ = writeln!(
                config,
                "[tenants.{tenant}]
                 weight = {weight}
                 signing_secrets = ['whsec_dGhlIHNpbXVsYXRvciBzaWducyB3aXRoIHRoaXM=']
                 [tenants.{tenant}.check_back]
                 url = 'http://shop.test/{process}'
                 first_after = '1s'
                 every = '1s'
                 times = 100
                 timeout = '500ms'"
            );
        }
        for features in vendors {
            let _ = writeln!(
                config,
                "[vendors.{}]
                 kind = 'http'
                 timeout = '{timeout}ms'
                 concurrency = {concurrency}
                 retry = {{ attempts = {attempts}, max_age = '{max_age}ms', delays = [{delays}] }}
                 breaker = {{ failures = {breaker}, first_probe = '300ms', longest_probe = '2s' }}
                 {}{}",
                features.name,
                self.rate.map(|rate| format!("rate = '{rate}/s'\n")).unwrap_or_default(),
                features.config(process),
            );
        }
        config
    }
}

impl VendorFeatures {
    fn draw(name: &'static str, rng: &mut Rng) -> Self {
        let settle = one_of(rng, &[300, 1000, 2000]);
        let brief = (LONGEST_TIMEOUT + settle) * 2;
        let lookup = Lookup {
            settle_unwitnessed: settle * rng.u64(2..=4),
            retention: one_of(rng, &[brief * 2, FOR_EVER, FOR_EVER, FOR_EVER]),
            lists_refusals: rng.bool(),
            holds_absence: rng.u8(..8) == 0,
        };
        Self {
            name,
            settle,
            key_window: one_of(rng, &[None, None, Some(brief), Some(FOR_EVER)]),
            lookup: one_of(rng, &[None, Some(lookup), Some(lookup)]),
            calls_back: rng.u8(..3) == 0,
            account: 0,
            omission: None,
        }
    }

    fn config(&self, process: usize) -> String {
        let Self { name, settle, account, omission, .. } = self;
        let has = |part| *omission != Some(part);
        let password = if has(Omission::Password) { "right" } else { "wrong" };
        let sender = if has(Omission::Sender) { "shop" } else { MISTYPED_SENDER };
        let mut config = format!(
            "from = '{sender}'
             send.replies = [{{ status = 403, means = 'access_refused', group = 'from' }}]
             account = 'number {account}'
             send.url = 'http://{name}/send'
             send.headers.Authorization = '{process} {account} {password} {sender}'
             send.json = {{ reference = '{{{{ idempotency_key }}}}', id = '{{{{ id }}}}', to = '{{{{ to }}}}', body = '{{{{ body }}}}', from = '{{{{ from }}}}' }}
             send.message_id = '$.id'\n"
        );
        if let Some(window) = self.key_window
            && has(Omission::Key)
        {
            config +=
                &format!("idempotency = {{ header = 'Idempotency-Key', window = '{window}ms' }}\n");
        }
        let fields = "status = '$.status', reference = '$.reference', message_id = '$.id', \
                      sent = ['sent', 'delivered']";
        if self.calls_back {
            config += &format!("callback = {{ bearer_token = 'callback-token', {fields} }}\n");
        }
        let lookup = if has(Omission::Lookup) { self.lookup } else { None };
        let Some(lookup) = lookup else {
            return config + &format!("settle = '{settle}ms'");
        };
        let Lookup { settle_unwitnessed, retention, .. } = lookup;
        let on_absent = if lookup.holds_absence { "hold" } else { "retry" };
        config
            + &format!(
                "lookup = {{ url = 'http://{name}/messages?{{{{ idempotency_key }}}}', {fields}, \
                 records = '$.messages', failed = ['rejected'], on_absent = '{on_absent}', \
                 settle = '{settle}ms', settle_unwitnessed = '{settle_unwitnessed}ms', \
                 retention = '{retention}ms' }}"
            )
    }
}
