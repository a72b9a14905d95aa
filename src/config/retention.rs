//! `[retention]`: how long the ledger keeps finished notifications and their personal data.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde::Deserialize;

use crate::{
    formats::{config_values::DurationValue, diagnostic::Diagnostic},
    model::{VendorName, format_duration},
    providers::VendorConfig,
};

#[derive(Default)]
pub struct RetentionSettings {
    /// After this long, a notification's personal data is erased and its history stays.
    pub personal_data: Option<Duration>,
    /// After this long, the whole notification is removed.
    pub records: Option<Duration>,
}

impl RetentionSettings {
    /// How long personal data is kept, which is never longer than the records. Returns `None` if
    /// everything is kept for ever.
    pub fn personal_data_period(&self) -> Option<Duration> {
        self.personal_data.or(self.records)
    }
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RetentionSection {
    personal_data: Option<DurationValue>,
    records: Option<DurationValue>,
}

impl RetentionSection {
    pub fn check(
        self,
        vendors: &BTreeMap<VendorName, Arc<VendorConfig>>,
    ) -> Result<RetentionSettings, Diagnostic> {
        let personal_data = self.personal_data.map(|span| span.0);
        let records = self.records.map(|span| span.0);

        // A record must outlast the vendor's memory of it. If its ID were submitted again after the
        // removal, the vendor would take the new notification for the old one.
        let mut minimums = vec![(personal_data, "`personal_data`".to_owned())];
        for (name, vendor) in vendors {
            let lookup_retention = vendor.policy.lookup.as_ref().map(|lookup| lookup.retention);
            minimums.push((lookup_retention, format!("the lookup's retention at `{name}`")));
            let key_window = vendor.policy.identity.key_window();
            minimums.push((key_window, format!("the key's window at `{name}`")));
        }
        if let Some((Some(minimum), origin)) = minimums.into_iter().max()
            && records.is_some_and(|records| records < minimum)
        {
            let text = format!("must be at least {}, which is {origin}", format_duration(minimum));
            return Err(Diagnostic::new("retention.records", text));
        }
        Ok(RetentionSettings { personal_data, records })
    }
}
