//! What an export's status words mean.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    model::{Delivery, Listed},
    ops::{OpError, Result, parameters::Pair},
    providers::Vendor,
};

#[derive(Clone, Copy, strum::EnumString)]
#[strum(ascii_case_insensitive)]
enum Meaning {
    Sent,
    Delivered,
    Undelivered,
    Refused,
}

/// The words that mean the same at every vendor that uses them.
const USUAL: [(Meaning, &str); 4] = [
    (
        Meaning::Sent,
        "sent accepted queued created submitted processed scheduled sending pending deferred \
         deliverydelayed",
    ),
    (Meaning::Delivered, "delivered opened clicked read complained"),
    (
        Meaning::Undelivered,
        "undelivered bounced hardbounce softbounce permanentfailure temporaryfailure \
         technicalfailure",
    ),
    (Meaning::Refused, "rejected refused"),
];

pub struct Words {
    vendor: Arc<Vendor>,
    given: BTreeMap<String, Meaning>,
}

impl Words {
    pub fn new(vendor: Arc<Vendor>, given: &[Pair]) -> Result<Self> {
        let given = given.iter().map(|Pair((word, meaning))| match meaning.trim().parse() {
            Ok(meaning) => Ok((letters(word), meaning)),
            Err(_) => Err(OpError::Invalid(format!(
                "`{meaning}` is no meaning; write --status {word}=sent, delivered, undelivered or \
                 refused"
            ))),
        });
        Ok(Self { vendor, given: given.collect::<Result<_>>()? })
    }

    /// The operator's word comes first, then the config's.
    pub fn read(&self, word: &str) -> Option<Listed> {
        let plain = letters(word);
        let usual = || match (plain.as_str(), self.vendor.policy.terms.kind.as_str()) {
            ("failed", "http" | "webhook") => Some(Meaning::Refused),
            // The named vendors keep no record of a refusal, so theirs failed after they took it.
            ("failed", _) => Some(Meaning::Undelivered),
            _ => USUAL
                .iter()
                .find(|(_, words)| words.split(' ').any(|it| it == plain))
                .map(|(meaning, _)| *meaning),
        };
        let listed = |meaning| match meaning {
            Meaning::Sent => Listed::Accepted { message_id: None, delivery: None },
            Meaning::Delivered => {
                Listed::Accepted { message_id: None, delivery: Some(Delivery::Delivered) }
            }
            Meaning::Undelivered => {
                Listed::Accepted { message_id: None, delivery: Some(Delivery::Undelivered) }
            }
            Meaning::Refused => Listed::Refused { code: word.into() },
        };
        let given = self.given.get(&plain).copied().map(listed);
        given.or_else(|| self.vendor.adapter.read_status(word)).or_else(|| usual().map(listed))
    }
}

fn letters(word: &str) -> String {
    word.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "")
}
