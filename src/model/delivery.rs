//! Whether an accepted message reached each of its recipients.
//!
//! A record holds no addresses, so a vendor's report is matched to a recipient by a hash of the
//! address. An erasure removes those hashes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{
    address::normal_address,
    message::Message,
    recipient::RecipientKind,
    suppression_reason::{ComplaintOrOptOut, SuppressionReason},
};

/// Whether an accepted message reached its recipient. A bounce overrides a delivery, whichever is
/// reported first.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schemars(rename = "Delivery")]
pub enum DeliveryOutcome {
    // The rules keep the greater of two outcomes, so the order of these variants matters.
    Delivered,
    Undelivered,
}

/// A hard bounce means that the address does not exist. After a soft one, such as for a full
/// mailbox, a later message may arrive.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Bounce {
    // The rules keep the greater of two bounces, so the order of these variants matters.
    Soft,
    Hard,
}

/// A hash of a recipient's normal address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecipientHash(pub i64);

impl RecipientHash {
    pub fn of(recipient: &str) -> Self {
        let digest = Sha256::digest(normal_address(recipient, None));
        Self(i64::from_be_bytes(std::array::from_fn(|index| digest[index])))
    }
}

/// What a vendor says of one message's delivery. It is stored with a callback that matches no
/// notification yet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DeliveryReport {
    #[serde(rename = "delivery")]
    pub outcome: Option<DeliveryOutcome>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bounce: Option<Bounce>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub objection: Option<ComplaintOrOptOut>,
    /// `None` if the vendor does not say whom the report is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recipient: Option<RecipientHash>,
}

impl DeliveryReport {
    /// The vendor has the message, and has not said how its delivery ended.
    pub const PENDING: Self =
        Self { outcome: None, bounce: None, objection: None, recipient: None };
    pub const DELIVERED: Self = Self { outcome: Some(DeliveryOutcome::Delivered), ..Self::PENDING };
    /// Undelivered, for a reason that says nothing about the address.
    pub const UNDELIVERED: Self =
        Self { outcome: Some(DeliveryOutcome::Undelivered), ..Self::PENDING };
    pub const SOFT_BOUNCE: Self = Self { bounce: Some(Bounce::Soft), ..Self::UNDELIVERED };
    pub const HARD_BOUNCE: Self = Self { bounce: Some(Bounce::Hard), ..Self::UNDELIVERED };
    /// The recipient got the message, and marked it as spam.
    pub const COMPLAINT: Self = Self::DELIVERED.with(ComplaintOrOptOut::Complaint);
    /// The recipient got the message, and then opted out.
    pub const OPT_OUT: Self = Self::DELIVERED.with(ComplaintOrOptOut::OptOut);
    /// The vendor did not deliver the message, because the recipient had opted out earlier.
    pub const OPTED_OUT_EARLIER: Self = Self::UNDELIVERED.with(ComplaintOrOptOut::OptOut);
    pub const COMPLAINED_EARLIER: Self = Self::UNDELIVERED.with(ComplaintOrOptOut::Complaint);

    pub const fn with(self, objection: ComplaintOrOptOut) -> Self {
        Self { objection: Some(objection), ..self }
    }

    /// A failed delivery with this enhanced status code (RFC 3463), such as `5.1.1`.
    pub fn of_failure_status(code: &str) -> Self {
        match code {
            // No such mailbox or domain, a bad address, or a mailbox that is closed.
            "5.1.1" | "5.1.2" | "5.1.3" | "5.1.6" | "5.1.10" | "5.2.1" => Self::HARD_BOUNCE,
            _ if code.starts_with("4.") || code.starts_with("5.2.") => Self::SOFT_BOUNCE,
            _ => Self::UNDELIVERED,
        }
    }

    /// The same report, about this recipient.
    pub fn about<'a>(self, recipient: impl Into<Option<&'a str>>) -> Self {
        Self { recipient: recipient.into().map(RecipientHash::of), ..self }
    }
}

/// What is known of the delivery to one recipient. This is stored in the delivery state.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecipientDelivery {
    pub kind: RecipientKind,
    /// `None` for an only recipient, and after an erasure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hash: Option<RecipientHash>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delivery: Option<DeliveryOutcome>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bounce: Option<Bounce>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub complained: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub opted_out: bool,
    /// Present if the recipient is left out of calls, because of the suppression list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suppressed: Option<SuppressionReason>,
}

impl RecipientDelivery {
    pub(super) const ONLY_RECIPIENT: Self = Self {
        kind: RecipientKind::To,
        hash: None,
        delivery: None,
        bounce: None,
        complained: false,
        opted_out: false,
        suppressed: None,
    };

    /// What a new notification stores. Most have one recipient, and store nothing here.
    pub fn list_for(message: &Message) -> Vec<Self> {
        if !message.has_several_recipients() {
            return Vec::new();
        }
        let unknown = |(kind, address)| Self {
            kind,
            hash: Some(RecipientHash::of(address)),
            ..Self::ONLY_RECIPIENT
        };
        message.recipients().map(unknown).collect()
    }

    pub(super) fn add(&mut self, report: &DeliveryReport) {
        self.delivery = self.delivery.max(report.outcome);
        self.bounce = self.bounce.max(report.bounce);
        self.complained |= report.objection == Some(ComplaintOrOptOut::Complaint);
        self.opted_out |= report.objection == Some(ComplaintOrOptOut::OptOut);
    }

    /// The reasons to suppress the recipient that the vendor has reported.
    pub(super) fn reasons_to_suppress(&self) -> Vec<SuppressionReason> {
        let reasons = [
            (self.bounce == Some(Bounce::Hard), SuppressionReason::HardBounce),
            (self.complained, SuppressionReason::Complaint),
            (self.opted_out, SuppressionReason::OptOut),
        ];
        reasons.into_iter().filter(|(applies, _)| *applies).map(|(_, reason)| reason).collect()
    }
}
