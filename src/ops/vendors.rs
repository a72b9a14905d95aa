//! What each configured vendor offers, and so what becomes of a lost reply.

use serde::Serialize;

use super::{OpError, Ops, checked, story};
use crate::{
    config::Config,
    ledger::LedgerError,
    model::{Actor, Gate, OnAbsent, Paused, Time, VendorName},
    vendor::Vendor,
};

#[derive(Serialize)]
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

#[derive(Serialize)]
pub struct Health {
    pub breaker: Breaker,
    pub open_since: Option<Time>,
    pub next_probe_at: Option<Time>,
    pub throttled_until: Option<Time>,
    pub paused: Option<Paused>,
    /// A sentence.
    pub status: String,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Breaker {
    Closed,
    Open,
}

impl Ops<'_> {
    pub async fn vendors(&self) -> Result<Vec<VendorView>, LedgerError> {
        let (mut gates, now) = (self.ledger.gates().await?, self.ledger.now());
        let mut views = describe(self.config);
        for view in &mut views {
            let gate = gates.remove(&view.name).unwrap_or_default();
            view.health = Some(Health {
                status: format!(
                    "It {}.",
                    story::obstacle(&gate, now).unwrap_or("is taking calls".into())
                ),
                breaker: if gate.outage.is_some() { Breaker::Open } else { Breaker::Closed },
                open_since: gate.outage.as_ref().map(|outage| outage.since),
                next_probe_at: gate.outage.map(|outage| outage.probe_at),
                throttled_until: gate.held_until.filter(|until| now < *until),
                paused: gate.paused,
            });
        }
        Ok(views)
    }

    /// Calls in flight finish, and lookups go on.
    pub async fn pause(
        &self,
        vendor: &VendorName,
        by: Actor,
        note: Option<String>,
    ) -> Result<VendorView, OpError> {
        let note = note.map(checked).transpose()?;
        self.change_gate(vendor, |gate, since| gate.paused = Some(Paused { since, by, note })).await
    }

    pub async fn resume(&self, vendor: &VendorName) -> Result<VendorView, OpError> {
        self.change_gate(vendor, |gate, _| gate.resume()).await
    }

    async fn change_gate(
        &self,
        vendor: &VendorName,
        change: impl FnOnce(&mut Gate, Time),
    ) -> Result<VendorView, OpError> {
        if self.config.vendors.contains_key(vendor) {
            self.ledger.change_gate(vendor, change).await?;
        }
        let view = self.vendors().await?.into_iter().find(|view| view.name == *vendor);
        view.ok_or_else(|| OpError::NoVendor(vendor.clone()))
    }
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
