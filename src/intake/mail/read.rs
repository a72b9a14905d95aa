//! Reads a mail's ID, its recipients, and our own headers.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::{
    formats::mime::{Entity, Header, MimeError, map_content_ids},
    intake::{parse::parse, rejection::Rejection},
    model::{
        Mailbox, Notification, NotificationId, ReceivedMail, Recipient, RecipientKind, TraceParent,
        WholeMail, bare_message_id, canonical_address,
    },
};

const OUR_PREFIX: &str = "x-didsend-";
const NAME_LIMIT: usize = 200;
const SUBJECT_LIMIT: usize = 2000;

pub struct ReadMail {
    /// Has the mail's own ID, and no recipients yet.
    pub notification: Notification,
    /// Those in `To` come first, then those in `Cc`, and then the rest.
    pub recipients: Vec<Recipient>,
}

impl From<MimeError> for Rejection {
    fn from(error: MimeError) -> Self {
        Self::malformed(error.to_string())
    }
}

pub fn read(received: &ReceivedMail) -> Result<ReadMail, Rejection> {
    let mail = Entity::parse(&received.bytes)?;
    let message_id = mail.header("message-id").map(Header::text).filter(|id| !id.is_empty());
    let mut fields = read_our_headers(&mail)?;
    fields.entry("id").or_insert_with(|| default_id(message_id.as_deref()).into());
    // The usual parser checks our headers' values. It needs a recipient and content to do so.
    fields.extend([("to".into(), json!("-")), ("body".into(), json!("-"))]);
    let mut notification = parse(Value::Object(fields).to_string().as_bytes())?;

    notification.trace_parent =
        mail.header(TraceParent::NAME).and_then(|header| TraceParent::parse(&header.text()));

    let message = &mut notification.message;
    refuse_clashing_headers(&mail, message.list.is_some())?;
    message.body = None;
    message.subject = mail.header("subject").map(Header::text);
    if message.subject.as_ref().is_some_and(|subject| subject.chars().count() > SUBJECT_LIMIT) {
        return Err(Rejection::invalid("Subject", "may have 2,000 characters at most"));
    }
    message.from = match mail.header("from") {
        Some(header) => Some(
            mailboxes(header)
                .into_iter()
                .next()
                .ok_or(Rejection::invalid("From", "must hold an e-mail address"))?,
        ),
        None => received.sender.clone(),
    };
    message.headers.extend(message_id.map(|id| ("Message-ID".into(), id)));
    let kept = mail.headers.iter().filter(|header| !is_removed(header)).map(|header| header.raw);
    let bytes = kept.chain([b"\r\n", mail.body]).collect::<Vec<_>>().concat();
    // A call holds the mail twice: as it is stored, and in the vendor's form.
    notification.size += 2 * bytes.len();
    message.mime = Some(WholeMail {
        digest: digest(&mail, message.from.as_deref(), message.subject.as_deref())?,
        return_path: received.sender.clone(),
        bytes: bytes.into(),
    });
    Ok(ReadMail { notification, recipients: read_recipients(&mail, &received.recipients) })
}

fn is_removed(header: &Header) -> bool {
    header.is("bcc")
        || header.is("resent-bcc")
        || header.name.to_ascii_lowercase().starts_with(OUR_PREFIX)
}

/// Our headers, as the fields of a notification.
fn read_our_headers(mail: &Entity) -> Result<Map<String, Value>, Rejection> {
    let mut fields = Map::new();
    for header in &mail.headers {
        let name = header.name.to_ascii_lowercase();
        match name.strip_prefix(OUR_PREFIX) {
            None => {}
            Some("labels" | "label") => {
                for pair in header.text().split(',').filter(|pair| !pair.trim().is_empty()) {
                    let why = "must be NAME=VALUE pairs with commas between them";
                    let (name, value) =
                        pair.split_once('=').ok_or(Rejection::invalid(header.name, why))?;
                    fields.entry("labels").or_insert(Value::Null)[name.trim()] =
                        value.trim().into();
                }
            }
            Some(field @ ("id" | "route" | "priority" | "list")) => {
                let earlier = fields.insert(field.into(), header.text().into());
                if earlier.is_some() {
                    return Err(Rejection::invalid(header.name, "is given twice; keep one"));
                }
            }
            Some(_) => {
                let why = "is not known; use X-Didsend-Id, -Route, -Priority, -Labels or -List";
                return Err(Rejection::invalid(header.name, why));
            }
        }
    }
    Ok(fields)
}

fn default_id(message_id: Option<&str>) -> String {
    match message_id.map(bare_message_id).filter(|id| !id.is_empty()) {
        Some(id) if id.parse::<NotificationId>().is_ok() => id.into(),
        Some(too_long) => hex::encode(Sha256::digest(too_long)),
        None => uuid::Uuid::new_v4().to_string(),
    }
}

fn refuse_clashing_headers(mail: &Entity, has_list: bool) -> Result<(), Rejection> {
    if has_list && mail.header("list-unsubscribe").is_some() {
        return Err(Rejection::invalid("List-Unsubscribe", "is set by X-Didsend-List; keep one"));
    }
    if let Some(header) = mail.headers.iter().find(|header| adds_recipients(header)) {
        let why = "may not name recipients; give each with RCPT TO";
        return Err(Rejection::invalid(header.name, why));
    }
    Ok(())
}

/// The SMTP relays of SendGrid and of Mailchimp Transactional send to addresses in these headers.
fn adds_recipients(header: &Header) -> bool {
    let has_key = |key| header.text().to_ascii_lowercase().contains(&format!("\"{key}\""));
    header.is("x-mc-bccaddress")
        || (header.is("x-smtpapi") && ["to", "cc", "bcc", "forwardspam"].into_iter().any(has_key))
}

/// The valid addresses in a header, each with its display name.
fn mailboxes(header: &Header) -> Vec<String> {
    let addresses = header.addresses();
    let read = |entry: &mail_parser::Addr| {
        let address = Mailbox::parse(entry.address()?)?.address;
        let name = entry.name().filter(|name| name.len() <= NAME_LIMIT).map(String::from);
        let named = Mailbox { name, address }.to_string();
        let is_intact = Mailbox::parse(&named).is_some_and(|read| read.address == address);
        Some(if is_intact { named } else { address.into() })
    };
    addresses.iter().filter_map(read).collect()
}

/// The envelope says who gets the mail. The headers only say how each of them is shown.
fn read_recipients(mail: &Entity, envelope: &[String]) -> Vec<Recipient> {
    let mut shown = HashMap::new();
    for (name, kind) in [("to", RecipientKind::To), ("cc", RecipientKind::Cc)] {
        for address in mail.headers.iter().filter(|header| header.is(name)).flat_map(mailboxes) {
            shown.entry(canonical_address(&address)).or_insert(Recipient { kind, address });
        }
    }
    let mut seen = BTreeSet::new();
    let mut recipients = Vec::new();
    for address in envelope {
        let canonical = canonical_address(address);
        let hidden = || Recipient { kind: RecipientKind::Bcc, address: address.clone() };
        if seen.insert(canonical.clone()) {
            recipients.push(shown.remove(&canonical).unwrap_or_else(hidden));
        }
    }
    recipients.sort_by_key(|recipient| recipient.kind as u8);
    recipients
}

/// Covers the sender, the subject and each decoded part. It leaves out what changes when a mail is
/// built or relayed again: the other headers, boundaries, encodings and content IDs.
fn digest(mail: &Entity, from: Option<&str>, subject: Option<&str>) -> Result<[u8; 16], MimeError> {
    let mut hash = Sha256::new();
    let mut add = |bytes: &[u8]| {
        hash.update((bytes.len() as u64).to_be_bytes());
        hash.update(bytes);
    };
    add(canonical_address(from.unwrap_or_default()).as_bytes());
    add(subject.unwrap_or_default().split_whitespace().collect::<String>().as_bytes());
    let parts = mail.parts()?;
    let ids: BTreeSet<_> = parts.iter().filter_map(|part| part.content_id.as_deref()).collect();
    for part in &parts {
        add(part.media_type.as_bytes());
        let text = if part.media_type.starts_with("text/") { part.text() } else { None };
        match text {
            Some(text) => map_content_ids(text.trim_end(), |id| ids.contains(id).then(String::new))
                .lines()
                .for_each(|line| add(line.trim_end().as_bytes())),
            None => add(&part.bytes().unwrap_or(part.body.into())),
        }
    }
    let hash = hash.finalize();
    Ok(std::array::from_fn(|index| hash[index]))
}
