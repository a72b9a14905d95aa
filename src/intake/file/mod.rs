//! Streams notifications, or a vendor's statement, out of JSON, JSON Lines or CSV, in bounded memory.

mod columns;
mod csv;
mod json;
pub mod statement;
mod table;
mod text;

use std::io::{self, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use self::text::Text;
use super::{Rejection, parse};
use crate::model::Notification;

/// Enough of a file to tell its format.
const HEAD: u64 = 64 << 10;

pub struct Row {
    /// Where it starts, counting from 1.
    pub line: u64,
    /// About how many it takes in memory.
    pub bytes: usize,
    pub parsed: Result<Notification, Rejection>,
}

/// A fault of the file as a whole. No row after it can be trusted.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("line {line}: {why}")]
    Layout { line: u64, why: String },
}

pub type Rows = Box<dyn Iterator<Item = Result<Row, FileError>>>;

enum Format {
    Csv,
    JsonLines,
    JsonDocuments,
}

pub fn rows(input: impl Read + 'static, extension: Option<&str>) -> Result<Rows, FileError> {
    let row = |(line, json): json::Item| Row {
        line,
        bytes: crate::formats::json::weight(&json),
        parsed: parse(&json),
    };
    Ok(match open(input, extension)? {
        (text, Format::Csv) => Box::new(csv::rows(text)?),
        (text, format) => Box::new(json::items(text, &format).map(move |item| item.map(row))),
    })
}

/// The content decides the format, so standard input works like any file. The name's `extension`
/// matters only where the first line is damaged.
fn open(input: impl Read + 'static, extension: Option<&str>) -> io::Result<(Text, Format)> {
    let mut input =
        DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
    let mut head = Vec::new();
    (&mut input).take(HEAD).read_to_end(&mut head)?;
    let mut starts = head
        .split(|&byte| byte == b'\n' || byte == b'\r')
        .filter_map(|line| line.trim_ascii().first());
    let (first, second) = (starts.next().copied(), starts.next().copied());
    let text = Text::new(Box::new(BufReader::new(io::Cursor::new(head).chain(input))));
    let format = match (extension.map(str::to_lowercase).as_deref(), first, second) {
        (Some("csv" | "tsv"), ..) if first != Some(b'{') => Format::Csv,
        (_, Some(b'['), _) | (_, Some(b'{'), Some(b'"' | b'}' | b',')) => Format::JsonDocuments,
        (_, Some(b'{'), _) | (Some("json" | "jsonl" | "ndjson"), ..) => Format::JsonLines,
        _ => Format::Csv,
    };
    Ok((text, format))
}
