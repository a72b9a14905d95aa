//! How a kind of vendor names the columns and statuses in its exports.

use crate::model::DeliveryReport;

/// Each list of names is tried after our own name for that column. A name with dots reaches into
/// JSON, even within a CSV cell.
pub struct ExportLayout {
    pub reference: &'static [&'static str],
    pub message_id: &'static [&'static str],
    pub status: &'static [&'static str],
    pub to: &'static [&'static str],
    pub time: &'static [&'static str],
    /// Whether a time with no zone is in UTC.
    pub is_utc: bool,
    /// The vendor's own words for an accepted message, in lower case and with only letters and digits.
    pub words: &'static [(&'static str, DeliveryReport)],
    /// The statuses of the messages that the vendor received, and did not send.
    pub inbound_words: &'static [&'static str],
}

impl ExportLayout {
    /// For a vendor whose exports we do not know.
    pub const UNKNOWN: Self = Self {
        reference: &[],
        message_id: &[],
        status: &[],
        to: &[],
        time: &[],
        is_utc: false,
        words: &[],
        inbound_words: &[],
    };
}
