//! What a seed's vendors offer, and the config that describes them.

use std::fmt::Write;

use fastrand::Rng;

use super::vendor::MISTYPED_SENDER;

/// Longer than any run, in milliseconds.
pub const FOR_EVER: u64 = 86_400_000;
pub const LONGEST_TIMEOUT: u64 = 1000;
pub const AMPLE_ATTEMPTS: u32 = 1000;

/// Times are in milliseconds.
#[derive(Clone, Debug)]
pub struct Scenario {
    pub gateways: usize,
    pub vendors: Vec<Offer>,
    pub resends_on_doubt: bool,
    pub attempts: u32,
    pub max_age: u64,
    /// Whether calls have been made, or may be, under more than one set of terms.
    pub terms_changed: bool,
    timeout: u64,
    concurrency: u32,
    rate: Option<u32>,
    breaker: u32,
    delays: &'static str,
    route_is_reversed: bool,
}

#[derive(Clone, Debug)]
pub struct Offer {
    pub name: &'static str,
    pub settle: u64,
    pub key_window: Option<u64>,
    pub lookup: Option<Lookup>,
    pub calls_back: bool,
    /// The rest is only how the config has it.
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

pub fn one_of<T: Copy>(dice: &mut Rng, choices: &[T]) -> T {
    choices[dice.usize(..choices.len())]
}

impl Scenario {
    pub fn draw(dice: &mut Rng) -> Self {
        let names = &["acme", "backup"][..dice.usize(1..=2)];
        Self {
            gateways: dice.usize(1..=3),
            vendors: names.iter().map(|name| Offer::draw(name, dice)).collect(),
            resends_on_doubt: dice.u8(..6) == 0,
            attempts: one_of(dice, &[1, 3, AMPLE_ATTEMPTS, AMPLE_ATTEMPTS, AMPLE_ATTEMPTS]),
            max_age: one_of(dice, &[5000, FOR_EVER, FOR_EVER, FOR_EVER]),
            terms_changed: false,
            timeout: one_of(dice, &[200, 500, LONGEST_TIMEOUT]),
            concurrency: one_of(dice, &[1, 3, 16]),
            rate: one_of(dice, &[None, None, None, Some(20)]),
            breaker: one_of(dice, &[2, 8]),
            delays: one_of(dice, &["'50ms', '200ms', '1s'", "'300ms', '700ms'", "'1s', '2s'"]),
            route_is_reversed: false,
        }
    }

    /// Takes effect in each gateway as it next starts.
    pub fn change(&mut self, dice: &mut Rng) {
        use Omission::*;
        let vendor = dice.usize(..self.vendors.len());
        let omissions = [Key, Lookup, Password, Sender, Everything];
        let omission = one_of(dice, &omissions[..if vendor == 0 { 4 } else { 5 }]);
        let offer = &mut self.vendors[vendor];
        match dice.u8(..6) {
            0 => self.timeout = dice.u64(200..=LONGEST_TIMEOUT),
            1 => self.route_is_reversed ^= true,
            2 => (offer.account, self.terms_changed) = (offer.account ^ 1, true),
            3 => offer.omission = None,
            _ => {
                offer.omission = Some(omission);
                self.terms_changed |= omission == Key && offer.key_window.is_some();
            }
        }
    }

    pub fn mend(&mut self) {
        self.vendors.iter_mut().for_each(|offer| offer.omission = None);
    }

    /// Each request tells the network which process made it.
    pub fn config(&self, process: usize) -> String {
        let Self { attempts, max_age, timeout, concurrency, breaker, delays, .. } = self;
        let offers = self.vendors.iter().filter(|it| it.omission != Some(Omission::Everything));
        let mut route: Vec<_> = offers.clone().map(|offer| offer.name).collect();
        if self.route_is_reversed {
            route.reverse();
        }
        let on_doubt = if self.resends_on_doubt { "resend" } else { "wait" };
        let mut config = format!(
            "namespace = 'simulated'
             default_route = 'any'
             routes.any = {{ vendors = {route:?}, on_doubt = '{on_doubt}' }}
             reconcile.delays = [{delays}]
             [tenants.default]
             signing_secrets = ['whsec_dGhlIHNpbXVsYXRvciBzaWducyB3aXRoIHRoaXM=']
             [tenants.default.check_back]
             url = 'http://shop.test/{process}'
             first_after = '1s'
             every = '1s'
             times = 100
             timeout = '500ms'\n"
        );
        for offer in offers {
            let _ = writeln!(
                config,
                "[vendors.{}]
                 kind = 'http'
                 timeout = '{timeout}ms'
                 concurrency = {concurrency}
                 retry = {{ attempts = {attempts}, max_age = '{max_age}ms', delays = [{delays}] }}
                 breaker = {{ failures = {breaker}, first_probe = '300ms', longest_probe = '2s' }}
                 {}{}",
                offer.name,
                self.rate.map(|rate| format!("rate = '{rate}/s'\n")).unwrap_or_default(),
                offer.config(process),
            );
        }
        config
    }
}

impl Offer {
    fn draw(name: &'static str, dice: &mut Rng) -> Self {
        let settle = one_of(dice, &[300, 1000, 2000]);
        let brief = (LONGEST_TIMEOUT + settle) * 2;
        let lookup = Lookup {
            settle_unwitnessed: settle * dice.u64(2..=4),
            retention: one_of(dice, &[brief * 2, FOR_EVER, FOR_EVER, FOR_EVER]),
            lists_refusals: dice.bool(),
            holds_absence: dice.u8(..8) == 0,
        };
        Self {
            name,
            settle,
            key_window: one_of(dice, &[None, None, Some(brief), Some(FOR_EVER)]),
            lookup: one_of(dice, &[None, Some(lookup), Some(lookup)]),
            calls_back: dice.u8(..3) == 0,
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
        if let Some(window) = self.key_window.filter(|_| has(Omission::Key)) {
            config +=
                &format!("idempotency = {{ header = 'Idempotency-Key', window = '{window}ms' }}\n");
        }
        let fields = "status = '$.status', reference = '$.reference', message_id = '$.id', \
                      sent = ['sent', 'delivered']";
        if self.calls_back {
            config += &format!("callback = {{ bearer_token = 'callback-token', {fields} }}\n");
        }
        let Some(lookup) = self.lookup.filter(|_| has(Omission::Lookup)) else {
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
