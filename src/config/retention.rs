//! `[retention]` and a route's `retention`: how long the ledger keeps notifications and their
//! personal data.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde::Deserialize;

use crate::{
    formats::{config_values::DurationValue, diagnostic::Diagnostic},
    model::{Route, RouteName, VendorName, format_duration},
    providers::VendorConfig,
};

pub struct RetentionSettings {
    /// For the archive, the audit log, and every notification whose route is not in `by_route`.
    pub general: RetentionPeriods,
    pub by_route: BTreeMap<RouteName, RetentionPeriods>,
}

impl RetentionSettings {
    /// Returns `None` if everything is kept for ever.
    pub fn shortest_period(&self) -> Option<Duration> {
        let all = self.by_route.values().chain([&self.general]);
        all.filter_map(|periods| periods.personal_data_period()).min()
    }
}

#[derive(Clone, Copy, Default)]
pub struct RetentionPeriods {
    /// After this long, a notification's personal data is erased and its history stays.
    personal_data: Option<Duration>,
    /// After this long, the whole notification is removed.
    pub records: Option<Duration>,
}

impl RetentionPeriods {
    /// How long personal data is kept, which is never longer than the records. Returns `None` if
    /// it is kept for ever.
    pub fn personal_data_period(self) -> Option<Duration> {
        self.personal_data.into_iter().chain(self.records).min()
    }
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RetentionSection {
    personal_data: Option<DurationValue>,
    records: Option<DurationValue>,
}

impl RetentionSection {
    /// `route_sections` has the routes that have a `retention` of their own.
    pub fn check(
        self,
        route_sections: BTreeMap<RouteName, Self>,
        routes: &BTreeMap<RouteName, Route>,
        vendors: &BTreeMap<VendorName, Arc<VendorConfig>>,
    ) -> Result<RetentionSettings, Diagnostic> {
        let general = self.check_periods(RetentionPeriods::default(), vendors.values())?;
        let mut by_route = BTreeMap::new();
        for (name, section) in route_sections {
            let on_route = routes.get(&name).into_iter().flat_map(|route| &route.vendors);
            let periods = section
                .check_periods(general, on_route.filter_map(|vendor| vendors.get(vendor)))
                .map_err(|diagnostic| diagnostic.within(&format!("routes.{name}")))?;
            by_route.insert(name, periods);
        }
        Ok(RetentionSettings { general, by_route })
    }

    /// A period that is not given is taken from `fallback`.
    fn check_periods<'a>(
        self,
        fallback: RetentionPeriods,
        vendors: impl Iterator<Item = &'a Arc<VendorConfig>>,
    ) -> Result<RetentionPeriods, Diagnostic> {
        let personal_data = self.personal_data.map(|span| span.0);
        let records = self.records.map(|span| span.0).or(fallback.records);

        // A record must outlast the vendor's memory of it. If its ID were submitted again after the
        // removal, the vendor would take the new notification for the old one.
        let mut minimums = vec![(personal_data, "`personal_data`".to_owned())];
        for VendorConfig { name, policy, .. } in vendors.map(Arc::as_ref) {
            let lookup_retention = policy.lookup.as_ref().map(|lookup| lookup.retention);
            minimums.push((
                lookup_retention,
                format!("the lookup's `retention` for the vendor `{name}`"),
            ));
            minimums.push((
                policy.identity.key_window(),
                format!("the idempotency key's `window` for the vendor `{name}`"),
            ));
        }
        if let Some((Some(minimum), origin)) = minimums.into_iter().max()
            && records.is_some_and(|records| records < minimum)
        {
            let text = format!("must be at least {}, which is {origin}", format_duration(minimum));
            return Err(Diagnostic::new("retention.records", text));
        }
        Ok(RetentionPeriods { personal_data: personal_data.or(fallback.personal_data), records })
    }
}
