//! What Twilio says about a number that is gone, or whose owner has opted out.

use serde_json::Value;

use crate::{
    model::{ConsentChange, DeliveryReport},
    providers::common::json,
};

/// Twilio's default keywords. It names the kind of a text only with Advanced Opt-Out.
const STOP_WORDS: [&str; 8] =
    ["STOP", "STOPALL", "UNSUBSCRIBE", "CANCEL", "END", "QUIT", "OPTOUT", "REVOKE"];
const START_WORDS: [&str; 2] = ["START", "UNSTOP"];

/// What an error code says of the recipient, if anything.
pub fn report_of_error(code: &Value) -> Option<DeliveryReport> {
    match json::scalar_text(code)?.as_str() {
        "21610" => Some(DeliveryReport::OPTED_OUT_EARLIER),
        // The number is not known to its carrier.
        "30005" => Some(DeliveryReport::HARD_BOUNCE),
        // The handset is switched off, or has no signal.
        "30003" => Some(DeliveryReport::SOFT_BOUNCE),
        _ => None,
    }
}

/// `None` unless the form is the webhook for an incoming message.
pub fn read_inbound_text(form: &Value) -> Option<Vec<ConsentChange>> {
    if form["SmsStatus"] != "received" && form["OptOutType"].is_null() {
        return None;
    }
    let from = form["From"].as_str()?.to_owned();
    let word = form["OptOutType"]
        .as_str()
        .or(form["Body"].as_str())
        .unwrap_or_default()
        .trim()
        .to_uppercase();
    Some(if STOP_WORDS.contains(&word.as_str()) {
        vec![ConsentChange::Stop(from)]
    } else if START_WORDS.contains(&word.as_str()) {
        vec![ConsentChange::Start(from)]
    } else {
        Vec::new()
    })
}
