//! What reading a file yields: its items, and errors of the whole file.

use std::io;

use crate::{
    formats::json,
    intake::{parse::parse, rejection::Rejection},
    model::Notification,
};

/// One notification in a file, or the reason why it is rejected.
pub struct FileItem {
    /// The line on which the item starts, counting from 1.
    pub line: u64,
    /// About how many bytes of memory the item takes.
    pub weight: usize,
    pub parsed: Result<Notification, Rejection>,
}

impl FileItem {
    pub(super) fn parse(line: u64, json: &[u8]) -> Self {
        Self { line, weight: json::weight(json), parsed: parse(json) }
    }

    pub(super) fn rejected(line: u64, rejection: Rejection) -> Self {
        // The rejection may quote a cell of any size.
        Self { line, weight: rejection.to_string().len(), parsed: Err(rejection) }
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
