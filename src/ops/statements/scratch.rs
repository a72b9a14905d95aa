//! A temporary SQLite file that groups a statement's rows by notification. It holds no address
//! and no content.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde::Serialize;
use sqlx::{Connection, Executor, SqliteConnection, sqlite::SqliteConnectOptions};
use tempfile::TempDir;

const SCRATCH_FAILED: &str = "the statement's scratch file failed; make room in TMPDIR";
/// At most this many different mentions of one notification are read back.
const MAX_MENTIONS: i64 = 200;

/// The rows of a statement that list one notification with the same message ID, status word and
/// recipient.
#[derive(Serialize)]
pub struct Mention {
    pub seq: i64,
    /// Empty if the rows have no message ID.
    pub message_id: String,
    /// The status word, as the statement spells it.
    pub word: String,
    /// The `RecipientHash` of the recipient that the rows name, or 0 if they name none.
    pub recipient: i64,
    /// The line number of the first of these rows.
    pub line: u64,
    /// How many such rows there are.
    pub times: u64,
}

pub struct ScratchDatabase {
    connection: SqliteConnection,
    /// Deletes the file when it is dropped.
    _folder: TempDir,
}

impl ScratchDatabase {
    pub async fn new() -> Result<Self> {
        let folder = TempDir::new().context(SCRATCH_FAILED)?;
        let options = SqliteConnectOptions::new()
            .filename(folder.path().join("statement.db"))
            .create_if_missing(true)
            .row_buffer_size(1024);
        let mut connection =
            SqliteConnection::connect_with(&options).await.context(SCRATCH_FAILED)?;
        let schema = "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
            CREATE TABLE mentions (seq, message_id, word, recipient, line, times,
                PRIMARY KEY (seq, message_id, word, recipient)) WITHOUT ROWID";
        connection.execute(schema).await.context(SCRATCH_FAILED)?;
        Ok(Self { connection, _folder: folder })
    }

    /// Adds one row for each mention. A row that repeats an earlier one raises its `times` instead.
    pub async fn add(&mut self, mentions: &[Mention]) -> Result<()> {
        let insert =
            "INSERT INTO mentions SELECT value->>'seq', value->>'message_id', value->>'word',
            value->>'recipient', value->>'line', 1
            FROM jsonb_each($1) WHERE true ON CONFLICT DO UPDATE SET times = times + 1";
        sqlx::query(insert)
            .bind(serde_json::to_string(mentions)?)
            .execute(&mut self.connection)
            .await
            .context(SCRATCH_FAILED)?;
        Ok(())
    }

    /// Returns the mentions of the next 500 notifications after `seq`, sorted by notification.
    pub async fn mentions_after(&mut self, seq: i64) -> Result<Vec<Mention>> {
        let select = "SELECT seq, message_id, word, recipient, line, times FROM (
                SELECT *, row_number() OVER (PARTITION BY seq) AS place FROM mentions
                WHERE seq IN (SELECT DISTINCT seq FROM mentions WHERE seq > $1 ORDER BY seq LIMIT 500)
            ) WHERE place <= $2 ORDER BY seq, line";
        let rows = sqlx::query_as(select)
            .bind(seq)
            .bind(MAX_MENTIONS)
            .fetch_all(&mut self.connection)
            .await;
        let mention = |(seq, message_id, word, recipient, line, times)| Mention {
            seq,
            message_id,
            word,
            recipient,
            line,
            times,
        };
        Ok(rows.context(SCRATCH_FAILED)?.into_iter().map(mention).collect())
    }

    /// Returns those of `seqs` that the statement mentions.
    pub async fn mentioned_among(&mut self, seqs: &[i64]) -> Result<BTreeSet<i64>> {
        let select = "SELECT value FROM json_each($1) WHERE EXISTS (SELECT 1 FROM mentions WHERE seq = value)";
        let found = sqlx::query_scalar(select)
            .bind(serde_json::to_string(seqs)?)
            .fetch_all(&mut self.connection)
            .await;
        Ok(found.context(SCRATCH_FAILED)?.into_iter().collect())
    }
}
