//! One row of a vendor's statement, whatever the file's format.

use crate::model::Time;

pub struct ExportLine {
    /// The line on which the row starts, counting from 1.
    pub number: u64,
    /// The error says why the row cannot be read.
    pub cells: Result<StatementCells, String>,
}

#[derive(Default)]
pub struct StatementCells {
    pub reference: Option<String>,
    pub message_id: Option<String>,
    pub status: Option<String>,
    /// The one recipient that the row is about.
    pub recipient: Option<String>,
    /// When the vendor took or sent the message.
    pub time: Option<Time>,
    /// The row may resemble a notification, but cannot be evidence about it.
    pub is_only_hint: bool,
}
