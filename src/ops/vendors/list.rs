//! Lists the vendors: what each offers for resolving doubt, and whether it is taking calls.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    config::Config,
    ledger::ResultPage,
    model::{OnAbsent, Paused, RefusalGroup, Time, VendorControl, VendorName},
    ops::{context::Ops, error::Result, notifications::explain, resource::Listable},
    providers::{SMTP, VendorConfig},
};

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Vendor")]
pub struct VendorView {
    pub name: VendorName,
    pub kind: String,
    pub lookup: bool,
    pub idempotency_key: bool,
    pub callbacks: bool,
    /// Where the vendor should send callbacks. It is only a path if the config has no `public_url`.
    pub callback_url: Option<String>,
    /// What didsend does when the reply to a call is lost, in words.
    pub lost_reply: String,
    /// Absent if the list was made from the config alone, with no ledger.
    #[serde(flatten)]
    pub health: Option<VendorHealth>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Health")]
pub struct VendorHealth {
    pub breaker: BreakerState,
    pub open_since: Option<Time>,
    pub next_probe_at: Option<Time>,
    pub throttled_until: Option<Time>,
    pub paused: Option<Paused>,
    /// The groups of notifications that the vendor is refusing. They wait, while all others are
    /// sent.
    #[serde(default)]
    pub refused_groups: Vec<RefusalGroup>,
    /// The vendor's health in words.
    pub status: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Breaker")]
pub enum BreakerState {
    Closed,
    Open,
}

/// The list of vendors, which has no filters and only one page.
#[derive(Clone, Default, PartialEq, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Vendors {}

impl Listable for Vendors {
    const PATH: &str = "vendors";
    const NOUN: &str = "vendor";
    const EXPORT_COLUMNS: &str = "name kind lookup idempotency_key callbacks breaker open_since \
        paused.since paused.by status";
    type Stored = VendorView;
    type Item = VendorView;

    async fn fetch_page(
        &self,
        ops: &Ops,
        _: Option<i64>,
        _: u32,
    ) -> Result<ResultPage<VendorView>> {
        Ok(ResultPage { items: vendor_views_with_health(ops).await?, next: None })
    }

    fn to_item(&self, _: &Ops, view: VendorView) -> VendorView {
        view
    }
}

/// Describes each vendor from the config alone, so `health` is `None`.
pub fn vendor_views(config: &Config) -> Vec<VendorView> {
    let views = config.vendors.values().map(|vendor| {
        let name = vendor.name.clone();
        let policy = &vendor.policy;
        let callback_path = policy.calls_back.then(|| format!("/v1/callbacks/{name}"));
        VendorView {
            name,
            kind: policy.identity.kind.clone(),
            lookup: policy.lookup.is_some(),
            idempotency_key: policy.identity.key_window().is_some(),
            callbacks: policy.calls_back,
            callback_url: config.callback_url(vendor).map(String::from).or(callback_path),
            lost_reply: describe_lost_reply(vendor),
            health: None,
        }
    });
    views.collect()
}

pub(super) async fn vendor_views_with_health(ops: &Ops) -> Result<Vec<VendorView>> {
    let mut controls = ops.ledger.vendor_controls().await?;
    let now = ops.ledger.now();
    let mut views = vendor_views(&ops.config);
    for view in &mut views {
        let control = controls.remove(&view.name).unwrap_or_default();
        view.health = Some(VendorHealth::new(control, now));
    }
    Ok(views)
}

impl VendorHealth {
    fn new(control: VendorControl, now: Time) -> Self {
        let main = explain::vendor_blocker(&control, now).unwrap_or("is taking calls".into());
        let refusals = control.groups.current(now).map(explain::describe_group_refusal);
        let sentences = [main].into_iter().chain(refusals).map(|clause| format!("It {clause}."));
        let open_breaker = control.open_breaker.as_ref();
        Self {
            status: sentences.collect::<Vec<_>>().join(" "),
            refused_groups: control.groups.current(now).map(|hold| hold.group.clone()).collect(),
            breaker: if open_breaker.is_some() { BreakerState::Open } else { BreakerState::Closed },
            open_since: open_breaker.map(|breaker| breaker.since),
            next_probe_at: open_breaker.map(|breaker| breaker.probe_at),
            throttled_until: control.throttled_until.filter(|until| now < *until),
            paused: control.paused,
        }
    }
}

/// Says what didsend does with this vendor when the reply to a call is lost.
fn describe_lost_reply(vendor: &VendorConfig) -> String {
    let policy = &vendor.policy;
    let on_absent = policy.lookup.as_ref().map(|lookup| lookup.on_absent);
    let main = match (on_absent, policy.identity.key_window()) {
        (Some(_), Some(_)) => {
            "didsend asks the vendor, and if that gives no answer, repeats the call with the same \
             idempotency key"
        }
        (Some(OnAbsent::Retry), None) => {
            "didsend asks the vendor, and calls again only if the message is proved absent"
        }
        (Some(OnAbsent::Hold), None) => {
            "didsend asks the vendor, and if the vendor does not have the message, a person \
             decides what to do"
        }
        (None, Some(_)) => {
            "didsend repeats the call with the same idempotency key, for as long as the vendor \
             remembers that key"
        }
        (None, None) if policy.identity.kind == SMTP.name => {
            "the notification stays UNKNOWN and alerts, until a person resolves it or gives \
             `didsend statement` the server's Postfix log"
        }
        (None, None) => "the notification stays UNKNOWN and alerts, until a person resolves it",
    };
    let possible_matches = if policy.lists_possible_matches {
        ", with similar messages in the vendor's records as hints"
    } else {
        ""
    };
    let callback = if vendor.callback_has_key {
        "the vendor's callback shows that the message was sent, if one comes; otherwise "
    } else {
        ""
    };
    format!("{callback}{main}{possible_matches}")
}
