//! Searches all that a ledger stores, for data that should be gone.

use std::fs;

use super::{fixture::Rig, wait::wait_until};

/// Everything that the ledger stores: SQLite's files, or every row of PostgreSQL's tables. Bytes are
/// there both as text and in hexadecimal.
pub async fn stored_text(rig: &Rig) -> String {
    if !rig.ledger_url().starts_with("postgres") {
        let read = |name| fs::read(rig.path(name)).unwrap_or_default();
        let files = ["didsend.db-wal", "didsend.db"].map(read).concat();
        return hex::encode(&files) + &String::from_utf8_lossy(&files);
    }
    let mut ledger = rig.open_ledger().await;
    let mut text = String::new();
    let tables = "SELECT CAST(tablename AS TEXT) FROM pg_tables WHERE schemaname = 'didsend'";
    for table in ledger.select_texts(tables).await {
        text += &ledger
            .select_texts(&format!("SELECT CAST(t AS TEXT) FROM {table} AS t"))
            .await
            .concat();
    }
    // PostgreSQL prints a `bytea` as `\x` and hexadecimal digits.
    let as_bytes = text.split("\\x").skip(1).filter_map(|rest| {
        hex::decode(rest.split(|digit: char| !digit.is_ascii_hexdigit()).next()?).ok()
    });
    String::from_utf8_lossy(&as_bytes.flatten().collect::<Vec<_>>()).into_owned() + &text
}

pub async fn wait_until_stored_nowhere(rig: &Rig, secrets: &[String]) {
    wait_until(&format!("none of {secrets:?} is stored"), async || {
        let text = stored_text(rig).await;
        !secrets.iter().any(|secret| text.contains(secret))
    })
    .await;
}
