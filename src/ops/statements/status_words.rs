//! What the words in a statement's status column mean.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    model::{DeliveryReport, VendorRecord},
    ops::{
        error::{OpError, Result},
        parameters::NameValue,
    },
    providers::{ExportLayout, VendorConfig},
};

#[derive(Clone, Copy, strum::EnumString)]
#[strum(ascii_case_insensitive)]
enum Meaning {
    Sent,
    Delivered,
    Undelivered,
    #[strum(serialize = "hard_bounce")]
    HardBounce,
    #[strum(serialize = "soft_bounce")]
    SoftBounce,
    Complaint,
    #[strum(serialize = "opt_out")]
    OptOut,
    Refused,
}

impl Meaning {
    /// A refusal keeps `word`, the statement's own status word, as its code.
    fn to_vendor_record(self, word: &str) -> VendorRecord {
        let accepted = |delivery| VendorRecord::Accepted { message_id: None, delivery };
        match self {
            Self::Sent => accepted(DeliveryReport::PENDING),
            Self::Delivered => accepted(DeliveryReport::DELIVERED),
            Self::Undelivered => accepted(DeliveryReport::UNDELIVERED),
            Self::HardBounce => accepted(DeliveryReport::HARD_BOUNCE),
            Self::SoftBounce => accepted(DeliveryReport::SOFT_BOUNCE),
            Self::Complaint => accepted(DeliveryReport::COMPLAINT),
            Self::OptOut => accepted(DeliveryReport::OPT_OUT),
            Self::Refused => VendorRecord::Refused { code: word.into() },
        }
    }
}

/// The words that mean the same at every vendor that uses them, in their normalized form.
const COMMON_WORDS: [(Meaning, &str); 8] = [
    (
        Meaning::Sent,
        "sent accepted queued created submitted processed scheduled sending pending deferred \
         deliverydelayed",
    ),
    (Meaning::Delivered, "delivered opened clicked read"),
    (Meaning::Complaint, "complained"),
    (Meaning::OptOut, "unsubscribed"),
    (
        Meaning::Undelivered,
        "undelivered bounced permanentfailure temporaryfailure technicalfailure",
    ),
    (Meaning::HardBounce, "hardbounce"),
    (Meaning::SoftBounce, "softbounce"),
    (Meaning::Refused, "rejected refused"),
];

/// Interprets the status words of one vendor's statement.
pub(super) struct StatusWords {
    vendor: Arc<VendorConfig>,
    layout: &'static ExportLayout,
    /// The meanings that the operator gave with `--status`, by normalized word.
    overrides: BTreeMap<String, Meaning>,
}

impl StatusWords {
    pub fn new(
        vendor: Arc<VendorConfig>,
        layout: &'static ExportLayout,
        given: &[NameValue],
    ) -> Result<Self> {
        let mut overrides = BTreeMap::new();
        for NameValue((word, meaning)) in given {
            let Ok(parsed) = meaning.trim().parse() else {
                return Err(OpError::Invalid(format!(
                    "`{meaning}` is not a meaning that didsend knows; write --status {word}=sent, \
                     delivered, undelivered, hard_bounce, soft_bounce, complaint, opt_out or \
                     refused"
                )));
            };
            overrides.insert(normalize(word), parsed);
        }
        Ok(Self { vendor, layout, overrides })
    }

    /// Returns what a status word means, or `None` if it is not known. The operator's `--status`
    /// comes first, then the vendor's own words, and then the common words.
    pub fn interpret(&self, word: &str) -> Option<VendorRecord> {
        let normalized = normalize(word);
        if let Some(meaning) = self.overrides.get(&normalized) {
            return Some(meaning.to_vendor_record(word));
        }
        if let Some(vendor_record) = self.vendor.adapter.read_status(word) {
            return Some(vendor_record);
        }
        if let Some(&(_, delivery)) =
            self.layout.words.iter().find(|(known, _)| *known == normalized)
        {
            return Some(VendorRecord::Accepted { message_id: None, delivery });
        }
        Some(self.common_meaning(&normalized)?.to_vendor_record(word))
    }

    /// Whether the row is about a message that the vendor received.
    pub fn is_inbound(&self, word: &str) -> bool {
        let normalized = normalize(word);
        self.layout.inbound_words.contains(&normalized.as_str())
            && !self.overrides.contains_key(&normalized)
    }

    fn common_meaning(&self, normalized: &str) -> Option<Meaning> {
        match (normalized, self.vendor.policy.identity.kind.as_str()) {
            ("failed", "http" | "webhook") => Some(Meaning::Refused),
            // The other kinds of vendor keep no record of a message that they refused. So "failed"
            // means that they accepted the message, and then could not deliver it.
            ("failed", _) => Some(Meaning::Undelivered),
            _ => COMMON_WORDS
                .iter()
                .find(|(_, words)| words.split(' ').any(|word| word == normalized))
                .map(|(meaning, _)| *meaning),
        }
    }
}

/// Keeps only letters and digits, in lower case, so that "Hard Bounce" equals "hard_bounce".
fn normalize(word: &str) -> String {
    word.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "")
}
