//! Connections, transactions and statements, for SQLite and for PostgreSQL.
//!
//! The rest of the ledger writes each statement once, and this module adapts it to the database.
//! It may use `error` and `postgres_server` from the ledger, and `model`.
//!
//! | File | Contents |
//! |---|---|
//! | `handle` | [`Store`], which reads, and begins transactions |
//! | `transaction` | [`Transaction`] |
//! | `writer_role` | [`WriterRole`], which chooses the connection for a transaction |
//! | `database` | [`Database`], which says where a ledger is |
//! | `schema` | [`OpenMode`], and schema versions |
//! | `postgres`, `sqlite` | What is particular to each database |
//! | `reader_pool` | The connections that only read |
//! | `sql` | [`Sql`], a statement with its parameters |
//! | `row_set` | [`RowSet`], which runs one statement for many rows |
//! | `dialect` | The `@` markers, which expand differently for each database |
//! | `sql_value`, `sql_row` | A value going in, and a row coming out |
//! | `wal` | Removing erased data from SQLite's write-ahead log |

mod database;
mod dialect;
mod handle;
mod postgres;
mod reader_pool;
mod row_set;
mod schema;
mod sql;
mod sql_row;
mod sql_value;
pub mod sqlite;
mod transaction;
mod wal;
mod writer_role;

pub use self::{database::Database, handle::Store, schema::OpenMode, sql::Sql, sql_row::SqlRow};
pub(super) use self::{
    row_set::RowSet,
    schema::COPYING_VERSION,
    sql_value::{SqlValue, row},
    transaction::Transaction,
    writer_role::WriterRole,
};
