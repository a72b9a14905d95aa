//! Finds recipients in a notification's `options` and `headers`, so that `allow_recipients` covers
//! them too. Vendors name such fields in many ways, so the search errs towards finding one.

use serde_json::Value;

use super::{field::field_text, text::is_digits};
use crate::{
    formats::mime::Entity,
    model::{AllowList, Message, VendorName},
};

/// A name that starts or ends with one of these words holds recipients, as `cc_emails` does.
const RECIPIENT_WORDS: [&str; 16] = [
    "to",
    "cc",
    "bcc",
    "recipient",
    "recipients",
    "destination",
    "destinations",
    "receiver",
    "receivers",
    "msisdn",
    "msisdns",
    "phone",
    "phones",
    "mobile",
    "mobiles",
    "numbers",
];
/// A name with one of these words holds an address or ID that the message is not sent to.
const NON_RECIPIENT_WORDS: [&str; 8] =
    ["from", "sender", "originator", "reply", "replyto", "return", "references", "unsubscribe"];

pub struct RecipientSearch<'a> {
    pub allow_list: &'a AllowList,
    /// Set if we do not know the vendor's fields. An address or a number then counts under any
    /// name.
    pub under_any_name: bool,
}

impl RecipientSearch<'_> {
    /// The first field that would reach someone who is not allowed.
    pub fn barred_field(&self, vendor: &VendorName, message: &Message) -> Option<String> {
        for (name, value) in message.options.get(vendor).into_iter().flatten() {
            if self.has_barred_recipient(name, value, false) {
                return Some(format!("options.{vendor}.{name}"));
            }
        }
        for (name, value) in &message.headers {
            let lower = name.to_ascii_lowercase();
            let is_recipient = ["to", "cc", "bcc"].contains(&lower.trim_start_matches("resent-"));
            // SendGrid's SMTP relay sends to the addresses in this header.
            let is_barred_in_smtp_api = lower == "x-smtpapi" && self.mentions_barred(value);
            if (is_recipient && !self.allows_each(value)) || is_barred_in_smtp_api {
                return Some(format!("headers.{name}"));
            }
        }
        // Mail that came by SMTP keeps its headers in its MIME, where the envelope overrides `To`.
        let mail = Entity::parse(&message.mime.as_ref()?.bytes).ok()?;
        let mut smtp_api = mail.headers.iter().filter(|header| header.is("x-smtpapi"));
        let barred = smtp_api.find(|header| self.mentions_barred(&header.text()))?;
        Some(format!("headers.{}", barred.name))
    }

    /// `within_recipients` is true below a name such as `cc`. The JSON parser limits how deep this
    /// recursion goes.
    fn has_barred_recipient(&self, name: &str, value: &Value, within_recipients: bool) -> bool {
        let words = words(name);
        let is_one_of = |word: Option<&String>, list: &[&str]| {
            word.is_some_and(|word| list.contains(&word.as_str()))
        };
        if !within_recipients
            && words.iter().any(|word| is_one_of(Some(word), &NON_RECIPIENT_WORDS))
        {
            return false;
        }
        let is_label = is_one_of(words.last(), &["name", "type"]);
        let is_recipient = !is_label
            && (within_recipients
                || is_one_of(words.first(), &RECIPIENT_WORDS)
                || is_one_of(words.last(), &RECIPIENT_WORDS));
        match value {
            Value::Null | Value::Bool(_) => false,
            Value::Array(items) => {
                items.iter().any(|item| self.has_barred_recipient(name, item, is_recipient))
            }
            Value::Object(members) if self.under_any_name || is_recipient => {
                // Some APIs take `{"ada@example.com": "Ada"}`.
                members.iter().any(|(name, value)| {
                    if name.contains('@') {
                        !self.allows_each(name)
                    } else {
                        self.has_barred_recipient(name, value, is_recipient)
                    }
                })
            }
            Value::Object(_) => false,
            _ if is_recipient => !self.allows_each(&field_text(Some(value.clone()))),
            _ => {
                self.under_any_name && value.as_str().is_some_and(|text| self.mentions_barred(text))
            }
        }
    }

    /// Whether every recipient in a list, separated by commas or semicolons, is allowed.
    fn allows_each(&self, list: &str) -> bool {
        let mut recipients = list.split([',', ';']).map(str::trim);
        recipients.all(|recipient| recipient.is_empty() || self.allow_list.allows(recipient))
    }

    /// Whether the text has an e-mail address, or a number with a `+`, that is not allowed.
    fn mentions_barred(&self, text: &str) -> bool {
        let is_address = |word: &&str| {
            word.split_once('@')
                .is_some_and(|(user, domain)| !user.is_empty() && domain.contains('.'))
        };
        let is_separator = |c: char| ",;:<>[]{}\"=&/".contains(c);
        text.split(is_separator).any(|part| {
            let number = part.replace([' ', '-', '.', '(', ')'], "");
            if number.strip_prefix('+').is_some_and(|digits| is_digits(digits, 7..=15)) {
                return !self.allow_list.allows(&number);
            }
            part.split_whitespace()
                .filter(is_address)
                .any(|address| !self.allow_list.allows(address))
        })
    }
}

/// Splits a name into words: `ccEmails`, `CC_EMAILS` and `cc-emails[0]` all give `cc` and `emails`.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut follows_lower_case = false;
    for c in name.chars() {
        if c.is_uppercase() && follows_lower_case {
            spaced.push(' ');
        }
        spaced.push(if c.is_alphabetic() { c.to_ascii_lowercase() } else { ' ' });
        follows_lower_case = c.is_lowercase();
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}
