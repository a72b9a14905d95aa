//! `[suppression]`: which of a vendor's reports put an address on the suppression list.

use serde::Deserialize;

use crate::model::SuppressionReason;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SuppressionSection {
    #[serde(default)]
    on: Vec<Report>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Report {
    HardBounce,
    Complaint,
    OptOut,
}

impl SuppressionSection {
    pub fn reasons(&self) -> Vec<SuppressionReason> {
        let reason = |report: &Report| match report {
            Report::HardBounce => SuppressionReason::HardBounce,
            Report::Complaint => SuppressionReason::Complaint,
            Report::OptOut => SuppressionReason::OptOut,
        };
        self.on.iter().map(reason).collect()
    }
}
