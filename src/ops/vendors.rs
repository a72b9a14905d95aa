//! What each configured vendor offers, and so what becomes of a lost reply.

use serde::Serialize;

use crate::{
    config::Config,
    model::{OnAbsent, Policy, VendorName},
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
            lost_reply: lost_reply(policy),
        }
    });
    views.collect()
}

fn lost_reply(policy: &Policy) -> String {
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
    let callback = if policy.calls_back {
        "the vendor's callback settles it, if one comes; otherwise "
    } else {
        ""
    };
    format!("{callback}{main}{hints}")
}
