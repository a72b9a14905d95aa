//! Grows a ledger by copying its finished rows with SQL, which is several times quicker than
//! sending that many. This is the only place where a benchmark writes to a ledger's tables.

use std::fs::File;

use anyhow::Result;
use sqlx::{AssertSqlSafe, Connection, Executor, SqliteConnection, sqlite::SqliteConnectOptions};

use crate::ledger::Ledger;

/// SQL expressions for the indexed values that differ at random between real notifications.
struct RandomValues {
    key: &'static str,
    number: &'static str,
}

const SQLITE: RandomValues = RandomValues { key: "randomblob(16)", number: "random()" };
const POSTGRES: RandomValues = RandomValues {
    key: "uuid_send(gen_random_uuid())",
    number: "((random() - 0.5) * 9e18)::bigint",
};

/// Makes the ledger `times` as large. Every notification in it must be finished, and no gateway may
/// be running.
pub async fn multiply(ledger: &Ledger, times: usize) -> Result<()> {
    match ledger {
        Ledger::Sqlite(folder) => {
            let path = folder.path().join("didsend.db");
            let options = SqliteConnectOptions::new().filename(&path);
            let options = options.pragma("cache_size", "-1000000").pragma("synchronous", "OFF");
            let mut connection = SqliteConnection::connect_with(&options).await?;
            connection.execute(AssertSqlSafe(script(&SQLITE, times))).await?;
            connection.close().await?;
            File::open(path)?.sync_all()?;
        }
        Ledger::Postgres(database) => {
            let mut connection = database.connect().await?;
            connection.execute("SET search_path = didsend; SET temp_buffers = '1GB'").await?;
            connection.execute(AssertSqlSafe(script(&POSTGRES, times))).await?;
            // A ledger that had grown over days would have been vacuumed and written to disk.
            for statement in [
                "SELECT setval('notification_numbers', max(seq)) FROM finished_notifications",
                "VACUUM ANALYZE",
                "CHECKPOINT",
            ] {
                connection.execute(statement).await?;
            }
        }
    }
    Ok(())
}

fn script(RandomValues { key, number }: &RandomValues, times: usize) -> String {
    let mut script = format!(
        "UPDATE counts SET total = total * {times};
         CREATE TEMP TABLE original AS SELECT max(seq) AS last FROM finished_notifications;"
    );
    let last = "(SELECT last FROM original)";
    for copy in 1..times {
        for (table, changes) in [
            (
                "finished_notifications",
                format!(", idempotency_key = {key}, message_id_hash = {number}"),
            ),
            ("contents", format!(", address = '+1555' || abs({number} % 10000000)")),
            ("replies", String::new()),
        ] {
            script += &format!(
                "CREATE TEMP TABLE copied AS SELECT * FROM {table} WHERE seq <= {last};
                 UPDATE copied SET seq = seq + {copy} * {last}{changes};
                 INSERT INTO {table} SELECT * FROM copied;
                 DROP TABLE copied;"
            );
        }
    }
    script
        + &format!(
            "INSERT INTO notification_keys (seq, idempotency_key)
             SELECT seq, idempotency_key FROM finished_notifications WHERE seq > {last} ORDER BY 2"
        )
}
