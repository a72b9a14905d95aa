//! What each configured vendor offers, and so what becomes of a lost reply.

pub mod probe;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    OPERATORS, Offering, OpError, Operation, Ops, Result, notifications::explain, resource::Listed,
};
use crate::{
    config::Config,
    ledger::{About, Deed, Page},
    model::{Gate, Group, OnAbsent, OnDoubt, Paused, RouteName, Time, VendorName},
    providers::Vendor,
};

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Vendor")]
pub struct VendorView {
    pub name: VendorName,
    pub kind: String,
    pub lookup: bool,
    pub idempotency_key: bool,
    pub callbacks: bool,
    /// Only its path, where there is no `public_url`.
    pub callback_url: Option<String>,
    pub lost_reply: String,
    /// Only where there is a ledger to tell.
    #[serde(flatten)]
    pub health: Option<Health>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Health {
    pub breaker: Breaker,
    pub open_since: Option<Time>,
    pub next_probe_at: Option<Time>,
    pub throttled_until: Option<Time>,
    pub paused: Option<Paused>,
    /// The groups whose notifications wait, while all others are sent.
    #[serde(default)]
    pub refused_groups: Vec<Group>,
    /// A sentence.
    pub status: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Breaker {
    Closed,
    Open,
}

#[derive(Clone, Default, PartialEq, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Vendors {}

impl Listed for Vendors {
    const PATH: &str = "vendors";
    const NOUN: &str = "vendor";
    const COLUMNS: &str = "name kind lookup idempotency_key callbacks breaker open_since paused.since paused.by status";
    type Row = VendorView;
    type Item = VendorView;

    async fn rows(&self, ops: &Ops, _: Option<i64>, _: u32) -> Result<Page<VendorView>> {
        let (mut gates, now, mut items) =
            (ops.ledger.gates().await?, ops.ledger.now(), describe(&ops.config));
        for view in &mut items {
            let gate = gates.remove(&view.name).unwrap_or_default();
            let obstacle = explain::obstacle(&gate, now).unwrap_or("is taking calls".into());
            let clauses = gate.groups.current(now).map(explain::refusal_of_group);
            let sentences = [obstacle].into_iter().chain(clauses).map(|it| format!("It {it}."));
            view.health = Some(Health {
                status: sentences.collect::<Vec<_>>().join(" "),
                refused_groups: gate.groups.current(now).map(|it| it.group.clone()).collect(),
                breaker: if gate.outage.is_some() { Breaker::Open } else { Breaker::Closed },
                open_since: gate.outage.as_ref().map(|outage| outage.since),
                next_probe_at: gate.outage.map(|outage| outage.probe_at),
                throttled_until: gate.held_until.filter(|until| now < *until),
                paused: gate.paused,
            });
        }
        Ok(Page { items, next: None })
    }

    fn item(&self, _: &Ops, row: VendorView) -> VendorView {
        row
    }
}

#[derive(Clone, Default, PartialEq, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Routes {}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Route")]
pub struct RouteView {
    pub name: RouteName,
    pub vendors: Vec<VendorName>,
    pub on_doubt: OnDoubt,
}

impl Listed for Routes {
    const PATH: &str = "routes";
    const NOUN: &str = "route";
    const COLUMNS: &str = "name vendors on_doubt";
    type Row = RouteView;
    type Item = RouteView;

    async fn rows(&self, ops: &Ops, _: Option<i64>, _: u32) -> Result<Page<RouteView>> {
        Ok(Page { items: routes(&ops.config), next: None })
    }

    fn item(&self, _: &Ops, row: RouteView) -> RouteView {
        row
    }
}

/// Those with a name of their own.
pub fn routes(config: &Config) -> Vec<RouteView> {
    let named = config
        .policies
        .routes
        .iter()
        .filter(|(name, it)| it.vendors.iter().all(|vendor| vendor.as_str() != name.as_str()));
    named
        .map(|(name, it)| RouteView {
            name: name.clone(),
            vendors: it.vendors.clone(),
            on_doubt: it.on_doubt,
        })
        .collect()
}

/// Pauses a vendor, or resumes it. Calls in flight finish, and lookups go on.
#[derive(clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Switch<const PAUSES: bool> {
    /// The vendor's name in the config
    pub vendor: VendorName,
    /// Why
    #[arg(long, value_name = "TEXT")]
    pub note: Option<String>,
}

pub type Pause = Switch<true>;
pub type Resume = Switch<false>;

impl<const PAUSES: bool> Operation for Switch<PAUSES> {
    type Answer = VendorView;

    fn offering() -> Offering {
        match PAUSES {
            true => Offering::post(
                "/v1/vendors/{vendor}/pause",
                "Stop calls to a vendor, on all gateways",
                OPERATORS,
            ),
            false => Offering::post(
                "/v1/vendors/{vendor}/resume",
                "End a pause, and close the vendor's breaker",
                OPERATORS,
            ),
        }
    }

    async fn run(self, ops: &Ops) -> Result<VendorView> {
        ops.expect_every_tenant("a pause")?;
        let name = &ops.vendor(&self.vendor)?.name;
        let deed =
            ops.deed(if PAUSES { "pause" } else { "resume" }, About::Vendor, self.note.as_ref())?;
        let switch = |gate: &mut Gate, since| match PAUSES {
            true => gate.paused = Some(Paused { since, by: ops.actor(), note: self.note }),
            false => gate.resume(),
        };
        ops.ledger
            .change_gate(name, Some(&Deed { id: Some(name.to_string()), ..deed }), switch)
            .await?;
        let vendors = Vendors {}.rows(ops, None, 0).await?.items;
        vendors.into_iter().find(|view| view.name == *name).ok_or_else(|| no_vendor(name))
    }
}

impl Ops {
    pub(super) fn vendor(&self, name: &VendorName) -> Result<&Arc<Vendor>> {
        self.config.vendors.get(name).ok_or_else(|| no_vendor(name))
    }
}

fn no_vendor(name: &VendorName) -> OpError {
    OpError::NotFound(format!("there is no vendor `{name}`; see `didsend vendor list`"))
}

pub fn describe(config: &Config) -> Vec<VendorView> {
    let views = config.vendors.values().map(|vendor| {
        let (name, policy) = (vendor.name.clone(), &vendor.policy);
        let path = policy.calls_back.then(|| format!("/v1/callbacks/{name}"));
        VendorView {
            name,
            kind: policy.terms.kind.clone(),
            lookup: policy.lookup.is_some(),
            idempotency_key: policy.terms.key_window().is_some(),
            callbacks: policy.calls_back,
            callback_url: config.callback_url(vendor).map(String::from).or(path),
            lost_reply: lost_reply(vendor),
            health: None,
        }
    });
    views.collect()
}

fn lost_reply(Vendor { policy, callback_has_key, .. }: &Vendor) -> String {
    let main = match (policy.lookup.as_ref().map(|it| it.on_absent), policy.terms.key_window()) {
        (Some(_), Some(_)) => {
            "didsend asks the vendor and, failing that, repeats the call under its key"
        }
        (Some(OnAbsent::Retry), None) => {
            "didsend asks the vendor, and calls again only if the message is proved absent"
        }
        (Some(OnAbsent::Hold), None) => {
            "didsend asks the vendor, and leaves an absent message to a person"
        }
        (None, Some(_)) => "didsend repeats the call under its key, while the key's window is open",
        (None, None) => "it stays UNKNOWN and alerts, until a person resolves it",
    };
    let hints = if policy.gives_hints { ", with the vendor's likely matches as hints" } else { "" };
    let callback = if *callback_has_key {
        "the vendor's callback settles it, if one comes; otherwise "
    } else {
        ""
    };
    format!("{callback}{main}{hints}")
}
