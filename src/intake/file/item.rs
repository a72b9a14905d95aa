//! What reading a file yields: its items, and errors of the whole file.

use std::io;

use crate::intake::rejection::Rejection;

/// One notification in a file, or the reason why its row cannot be read.
pub struct FileItem {
    /// The line on which the item starts, counting from 1. In a workbook, it is the row.
    pub line: u64,
    /// The notification as the API takes it. It has not been parsed yet.
    pub json: Result<Vec<u8>, Rejection>,
    /// The row's ID, if opening the file in a spreadsheet would change it.
    pub fragile_id: Option<String>,
}

impl FileItem {
    pub(super) fn new(line: u64, json: Result<Vec<u8>, Rejection>) -> Self {
        Self { line, json, fragile_id: None }
    }
}

/// An error of the file as a whole. Nothing after it can be trusted.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("line {line}: {why}")]
    Layout { line: u64, why: String },
}
