//! Stores and reads what a notification sends: its message, attachments and fixed requests.

use std::collections::BTreeMap;

use crate::{
    ledger::{
        encoding::{
            content::{EncodedMessage, restore_attachments},
            json, request,
        },
        error::{LedgerError, Result},
        notification_table::column_of,
        requests::Content,
        store::{Sql, SqlRow, SqlValue, Store, Transaction, row},
    },
    model::{IdentityFingerprint, ListName, Message, Recipient, Seq, canonical_address},
};

const SELECT_MESSAGE: &str = "SELECT (SELECT message FROM contents WHERE seq = $1)";

/// The value for `contents.labels`.
pub fn labels_column(labels: &BTreeMap<String, String>) -> Option<String> {
    if labels.is_empty() { None } else { Some(json(labels)) }
}

/// The value for `contents.recipients`.
pub fn recipients_column(message: &Message) -> Option<String> {
    if message.has_several_recipients() { Some(json(&message.to_recipients())) } else { None }
}

/// The message's rows for the table `other_addresses`.
pub fn other_address_rows(
    seq: Seq,
    message: &Message,
) -> impl Iterator<Item = [(&'static str, SqlValue<'_>); 2]> {
    let others = message.recipients().skip(1);
    others.map(move |(_, address)| row! { seq: seq, address: canonical_address(address) })
}

/// The message's rows for the table `attachments`.
pub fn attachment_rows(
    seq: Seq,
    message: &EncodedMessage,
) -> impl Iterator<Item = [(&'static str, SqlValue<'_>); 4]> {
    message.attachments.iter().enumerate().map(move |(position, attachment)| {
        let content = &*attachment.content;
        row! { seq: seq, position: position, is_decoded: attachment.is_decoded, content: content }
    })
}

/// Reads a message without its attachments' content. A null means that the content is missing.
pub fn read_message(row: &SqlRow, column: usize) -> Result<Message> {
    let missing = || LedgerError::Unreadable("its content is missing".into());
    row.json_of::<Option<Message>>("content", column)?.ok_or_else(missing)
}

/// Whom a notification goes to, without its content, which may be large.
#[derive(Default)]
pub struct Envelope {
    pub addresses: Vec<String>,
    pub list: Option<ListName>,
}

impl From<&Message> for Envelope {
    fn from(message: &Message) -> Self {
        Self {
            addresses: message.recipients().map(|(_, to)| to.into()).collect(),
            list: message.list.clone(),
        }
    }
}

impl Transaction<'_> {
    /// Leaves out any notification that is erased.
    pub async fn envelopes(&mut self, seqs: &[Seq]) -> Result<BTreeMap<Seq, Envelope>> {
        let select = "@each SELECT c.seq, c.recipient, c.recipients, c.list FROM contents AS c WHERE c.seq = $1";
        let read = |row: &SqlRow| {
            let addresses = match row.json::<Vec<Recipient>>(2) {
                Ok(several) => several.into_iter().map(|recipient| recipient.address).collect(),
                Err(_) => vec![row.text(1)],
            };
            Ok((row.seq()?, Envelope { addresses, list: row.optional(3).unwrap_or_default() }))
        };
        let set = seqs.iter().map(|&seq| row! { seq: seq }).collect();
        self.fetch_for_rows(set, select).await?.iter().map(read).collect()
    }

    /// The message, without its attachments' content.
    pub async fn bare_message(&mut self, seq: Seq) -> Result<Message> {
        let rows = self.fetch_all(Sql::new(SELECT_MESSAGE).bind(seq)).await?;
        read_message(rows.first().ok_or(sqlx::Error::RowNotFound)?, 0)
    }
}

impl Store {
    /// The message without its attachments' content, which is all that a lookup needs.
    pub async fn bare_message(&self, seq: Seq) -> Result<Message> {
        read_message(&self.fetch_one(Sql::new(SELECT_MESSAGE).bind(seq)).await?, 0)
    }

    /// The whole message. `None` after an erasure.
    pub async fn message(&self, seq: Seq) -> Result<Option<Message>> {
        let cause = match self.content(seq, None).await {
            Err(error @ LedgerError::Unreadable(_)) => error,
            result => return result.map(|content| Some(content.message)),
        };
        let id = column_of("id", "$1");
        let stored = Sql::new(format!("SELECT {id} FROM contents WHERE seq = $1")).bind(seq);
        match self.fetch_all(stored).await?.first() {
            Some(row) => Err(cause.in_row(row.text(0))),
            None => Ok(None),
        }
    }

    /// The whole message and, given a vendor identity, the request that is stored for it.
    pub async fn content(
        &self,
        seq: Seq,
        request_for: Option<IdentityFingerprint>,
    ) -> Result<Content> {
        let sql = Sql::new(format!(
            "{SELECT_MESSAGE}, (SELECT request FROM requests WHERE seq = $1 AND fingerprint = $2)"
        ));
        let row = self.fetch_one(sql.bind(seq).bind(request_for)).await?;
        let mut message = read_message(&row, 0)?;
        if message.has_separate_bytes() {
            let sql =
                "SELECT is_decoded, content FROM attachments WHERE seq = $1 ORDER BY position";
            let rows = self.fetch_all(Sql::new(sql).bind(seq)).await?;
            let stored: Result<Vec<_>> =
                rows.iter().map(|row| Ok((row.get::<i64>(0)? == 1, row.get(1)?))).collect();
            restore_attachments(&mut message, &stored?)?;
        }
        let stored_request = match row.get::<Option<&str>>(1)? {
            Some(text) => Some(request::decode(text, &message)?),
            None => None,
        };
        Ok(Content { message, stored_request })
    }
}
