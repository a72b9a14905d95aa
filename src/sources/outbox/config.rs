//! The keys of an outbox source, and the config values that name an outbox.

use std::{sync::Arc, time::Duration};

use serde::Deserialize;

use super::table::{OutboxLocation, OutboxTable};
use crate::{
    formats::{
        config_values::{self, DurationValue, from_text},
        diagnostic::Diagnostic,
    },
    ledger::postgres_server::PostgresServer,
    sources::config::{CheckContext, SourceConfig, SourceSettings},
};

const DEFAULT_KEEP: Duration = Duration::from_secs(7 * 86_400);

/// The relay's `outbox` table has these keys too.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OutboxSettings {
    url: PostgresUrl,
    table: Option<TableName>,
    keep: Option<DurationValue>,
}

pub struct OutboxConfig {
    pub location: OutboxLocation,
    /// How long a marked row is kept.
    pub keep: Duration,
}

impl OutboxSettings {
    pub fn into_config(self) -> Result<OutboxConfig, Diagnostic> {
        let keep = config_values::positive_duration("keep", self.keep, DEFAULT_KEEP)?;
        Ok(OutboxConfig { location: location(self.url, self.table), keep })
    }
}

impl SourceSettings for OutboxSettings {
    fn check(self: Box<Self>, _: &CheckContext) -> Result<Arc<dyn SourceConfig>, Diagnostic> {
        Ok(Arc::new(self.into_config()?))
    }
}

from_text!(PostgresUrl(PostgresServer), str::parse);
from_text!(TableName(OutboxTable), str::parse);

pub fn location(url: PostgresUrl, table: Option<TableName>) -> OutboxLocation {
    OutboxLocation { server: url.0, table: table.map(|table| table.0).unwrap_or_default() }
}
