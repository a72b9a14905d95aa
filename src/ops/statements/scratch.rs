//! A temporary database that sorts an export's rows by notification. It holds no personal data.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde::Serialize;
use sqlx::{Connection, Executor, SqliteConnection, sqlite::SqliteConnectOptions};
use tempfile::TempDir;

const TROUBLE: &str = "the statement's scratch file failed; make room in TMPDIR";
/// Of one notification's different rows, so many are read.
const MOST_MENTIONS: i64 = 100;

/// Some rows that say the same of one notification.
#[derive(Serialize)]
pub struct Mention {
    pub seq: i64,
    /// Empty if there is none.
    pub message_id: String,
    pub word: String,
    /// The first of them.
    pub line: u64,
    pub times: u64,
}

pub struct Scratch {
    connection: SqliteConnection,
    _folder: TempDir,
}

impl Scratch {
    pub async fn new() -> Result<Self> {
        let folder = TempDir::new().context(TROUBLE)?;
        let options = SqliteConnectOptions::new()
            .filename(folder.path().join("statement.db"))
            .create_if_missing(true)
            .row_buffer_size(1024);
        let mut connection = SqliteConnection::connect_with(&options).await.context(TROUBLE)?;
        let schema = "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
            CREATE TABLE mentions (seq, message_id, word, line, times, PRIMARY KEY (seq, message_id, word)) WITHOUT ROWID";
        connection.execute(schema).await.context(TROUBLE)?;
        Ok(Self { connection, _folder: folder })
    }

    pub async fn add(&mut self, mentions: &[Mention]) -> Result<()> {
        let insert = "INSERT INTO mentions SELECT value->>'seq', value->>'message_id', value->>'word', value->>'line', 1
            FROM jsonb_each($1) WHERE true ON CONFLICT DO UPDATE SET times = times + 1";
        sqlx::query(insert)
            .bind(serde_json::to_string(mentions)?)
            .execute(&mut self.connection)
            .await
            .context(TROUBLE)?;
        Ok(())
    }

    /// The mentions of the next few notifications, in order of notification.
    pub async fn after(&mut self, seq: i64) -> Result<Vec<Mention>> {
        let select = "SELECT seq, message_id, word, line, times FROM (
                SELECT *, row_number() OVER (PARTITION BY seq) AS place FROM mentions
                WHERE seq IN (SELECT DISTINCT seq FROM mentions WHERE seq > $1 ORDER BY seq LIMIT 500)
            ) WHERE place <= $2 ORDER BY seq, line";
        let rows = sqlx::query_as(select)
            .bind(seq)
            .bind(MOST_MENTIONS)
            .fetch_all(&mut self.connection)
            .await;
        let mention =
            |(seq, message_id, word, line, times)| Mention { seq, message_id, word, line, times };
        Ok(rows.context(TROUBLE)?.into_iter().map(mention).collect())
    }

    /// Those of these notifications that are mentioned.
    pub async fn among(&mut self, seqs: &[i64]) -> Result<BTreeSet<i64>> {
        let select = "SELECT value FROM json_each($1) WHERE EXISTS (SELECT 1 FROM mentions WHERE seq = value)";
        let found = sqlx::query_scalar(select)
            .bind(serde_json::to_string(seqs)?)
            .fetch_all(&mut self.connection)
            .await;
        Ok(found.context(TROUBLE)?.into_iter().collect())
    }
}
