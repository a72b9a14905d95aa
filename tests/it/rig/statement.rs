//! Writes a vendor's statement, and reads the report that `didsend statement` makes of it.

use serde_json::Value;

use super::fixture::Rig;

pub const STATEMENT_HEADER: &str = "reference,message_id,status\n";

/// A CSV of every message that the mock delivered, except those to the recipients in `without`.
pub fn vendor_statement(rig: &Rig, without: &[&str]) -> String {
    let mut csv = STATEMENT_HEADER.to_owned();
    for message in rig.mock.record().delivered {
        if !without.contains(&message.to.as_str()) {
            csv += &format!("{},{},delivered\n", message.reference, message.id);
        }
    }
    csv
}

/// Each discrepancy in a report, as its kind and its ID or reference: `went_out n`, for example.
pub fn discrepancies(report: &Value) -> Vec<String> {
    let summary = |discrepancy: &Value| {
        let kind = discrepancy["kind"].as_str().unwrap();
        let name = discrepancy["id"].as_str().or(discrepancy["reference"].as_str()).unwrap_or("-");
        format!("{kind} {name}")
    };
    report["discrepancies"].as_array().unwrap().iter().map(summary).collect()
}
