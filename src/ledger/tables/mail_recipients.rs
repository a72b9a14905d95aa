//! Which notification has each recipient of a mail that came by SMTP.

use super::notifications::{TakenId, TakenIds};
use crate::{
    ledger::{
        error::Result,
        store::{RowSet, SqlRow, Store, Transaction, row},
    },
    model::{IdempotencyKey, MessageDefaults, PayloadHash},
};

const FIND: &str =
    "@each SELECT r.seq, r.dedupe_key, (SELECT payload_hash FROM contents WHERE seq = r.seq)
    FROM mail_recipients AS r WHERE r.dedupe_key = $1";

fn key_rows(keys: &[IdempotencyKey]) -> RowSet<'_> {
    keys.iter().map(|key| row! { dedupe_key: key }).collect()
}

fn read(row: &SqlRow) -> Result<(IdempotencyKey, TakenId)> {
    let hash = row.get(2).ok().map(PayloadHash);
    Ok((row.key(1)?, TakenId { seq: row.seq()?, hash, defaults: MessageDefaults::default() }))
}

impl Store {
    pub async fn taken_recipients(&self, keys: &[IdempotencyKey]) -> Result<TakenIds> {
        self.fetch_for_rows(key_rows(keys), FIND).await?.iter().map(read).collect()
    }
}

impl Transaction<'_> {
    pub async fn taken_recipients(&mut self, keys: &[IdempotencyKey]) -> Result<TakenIds> {
        self.fetch_for_rows(key_rows(keys), FIND).await?.iter().map(read).collect()
    }
}
