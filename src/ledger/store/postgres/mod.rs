//! What is particular to PostgreSQL. Rows are locked one by one, and the server has the clock.
//!
//! This module may use the statement and pool types of `store`, `error` and `postgres_server` from
//! the ledger, and `model`.
//!
//! | File | Contents |
//! |---|---|
//! | `driver` | [`Postgres`], which holds the connections, and begins transactions |
//! | `admin` | Migrations, and the checks of the server |
//! | `session` | The settings of a connection |
//! | `query` | Turning statements into queries, and joining several into one |

mod admin;
mod driver;
mod query;
mod session;

pub use self::{
    admin::MIGRATOR,
    driver::{Postgres, PostgresTransaction},
};
