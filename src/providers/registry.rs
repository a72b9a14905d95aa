//! The list of every kind of vendor.
//!
//! A line here makes a kind known to the config's `kind` key, to `--vendor` on the command line,
//! and to the fuzzer.

use clap::builder::PossibleValue;
use serde::{Deserialize, Deserializer, de};

use super::kind::VendorKind;

/// Help and error messages list the kinds in this order.
pub const KINDS: &[VendorKind] = &[
    super::generic_http::KIND,
    super::smtp::KIND,
    super::ses::KIND,
    super::sendgrid::KIND,
    super::mailgun::KIND,
    super::postmark::KIND,
    super::resend::KIND,
    super::twilio::KIND,
    super::infobip::KIND,
    super::telnyx::KIND,
    super::govuk_notify::KIND,
    super::aliyun_sms::KIND,
    super::webhook::KIND,
];

impl<'de> Deserialize<'de> for VendorKind {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        if let Some(kind) = KINDS.iter().find(|kind| kind.name == name) {
            return Ok(*kind);
        }
        let known: Vec<_> = KINDS.iter().map(|kind| format!("`{kind}`")).collect();
        let known = known.join(", ");
        Err(de::Error::custom(format!("unknown value `{name}`, expected one of {known}")))
    }
}

impl clap::ValueEnum for VendorKind {
    fn value_variants<'a>() -> &'a [Self] {
        KINDS
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name))
    }
}
