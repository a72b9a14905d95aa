//! `[alerts]`: how long each kind of trouble may last before it alerts, and where alerts go.

use std::time::Duration;

use serde::Deserialize;
use url::Url;

use crate::formats::{
    config_values::{DurationValue, Text, WebUrl, positive_duration},
    diagnostic::Diagnostic,
};

const MINUTE: Duration = Duration::from_secs(60);
const QUARTER_HOUR: Duration = Duration::from_secs(15 * 60);
const DEFAULT_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct AlertSettings {
    /// How long a notification may be UNKNOWN, unless its vendor sets another limit.
    pub unknown_older_than: Duration,
    /// How late a notification's next step may be.
    pub overdue_after: Duration,
    /// How long a notification may be retried without getting through.
    pub stalled_after: Duration,
    /// How long a prepared message may wait for a decision.
    pub undecided_after: Duration,
    /// How long a vendor, a lookup, a source, a subscriber or the ledger may keep failing.
    pub failing_after: Duration,
    /// How long a failed or expired notification keeps the `failed` alert firing.
    pub failed_within: Duration,
    /// The time between two checks of the alerts.
    pub interval: Duration,
    pub webhook: Option<Url>,
    /// The folder or URL of the runbooks, with a `/` at the end.
    pub runbooks: String,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AlertsSection {
    unknown_older_than: Option<DurationValue>,
    overdue_after: Option<DurationValue>,
    stalled_after: Option<DurationValue>,
    undecided_after: Option<DurationValue>,
    failing_after: Option<DurationValue>,
    failed_within: Option<DurationValue>,
    interval: Option<DurationValue>,
    webhook: Option<WebUrl>,
    runbooks: Option<Text>,
}

impl AlertsSection {
    pub fn check(self) -> Result<AlertSettings, Diagnostic> {
        let runbooks = self.runbooks.map_or("runbooks".into(), |base| base.0);
        let unknown_older_than = self.unknown_older_than.map_or(QUARTER_HOUR, |span| span.0);
        let default_undecided_after = unknown_older_than.min(MINUTE);
        Ok(AlertSettings {
            unknown_older_than,
            undecided_after: self.undecided_after.map_or(default_undecided_after, |span| span.0),
            overdue_after: self.overdue_after.map_or(QUARTER_HOUR, |span| span.0),
            stalled_after: self.stalled_after.map_or(QUARTER_HOUR, |span| span.0),
            failing_after: self.failing_after.map_or(MINUTE, |span| span.0),
            failed_within: self.failed_within.map_or(QUARTER_HOUR, |span| span.0),
            interval: positive_duration("alerts.interval", self.interval, DEFAULT_INTERVAL)?,
            webhook: self.webhook.map(|webhook| webhook.0),
            runbooks: format!("{}/", runbooks.trim_end_matches('/')),
        })
    }
}
