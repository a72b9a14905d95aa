//! The config values that name an outbox table.

use super::table::Table;
use crate::{formats::config_values::from_text, ledger::postgres_server::Server};

from_text!(PostgresUrl(Server), str::parse);
from_text!(TableName(Table), str::parse);
