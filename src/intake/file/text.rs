//! Reads bytes and lines, and counts the lines.

use std::io::{self, BufRead};

use crate::intake::parse::SIZE_LIMIT;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct TextReader {
    input: Box<dyn BufRead>,
    line: u64,
    /// Present if a line break within quotes does not count as a line. It says whether we are in quotes.
    is_quoted: Option<bool>,
    /// Known only for a workbook.
    pub last_row: Option<u64>,
}

pub struct TextLine {
    pub number: u64,
    /// The line without its ending, cut off one byte past [`SIZE_LIMIT`].
    pub bytes: Vec<u8>,
}

impl TextReader {
    pub fn new(input: Box<dyn BufRead>) -> Self {
        Self { input, line: 1, is_quoted: None, last_row: None }
    }

    /// For the CSV that a workbook was turned into, whose lines must be numbered as its rows are.
    pub fn counting_rows(input: Box<dyn BufRead>, last_row: u64) -> Self {
        Self { input, line: 1, is_quoted: Some(false), last_row: Some(last_row) }
    }

    /// The number of the line that the next byte is on.
    pub fn line(&self) -> u64 {
        self.line
    }

    pub fn peek(&mut self) -> io::Result<Option<u8>> {
        Ok(self.input.fill_buf()?.first().copied())
    }

    /// Every kind of line ending is returned as one `\n`, so that a file means the same wherever it
    /// was saved.
    pub fn next_byte(&mut self) -> io::Result<Option<u8>> {
        let Some(byte) = self.peek()? else { return Ok(None) };
        self.input.consume(1);
        if byte == b'\r' && self.peek()? == Some(b'\n') {
            self.input.consume(1);
        }
        if let (b'"', Some(is_quoted)) = (byte, &mut self.is_quoted) {
            *is_quoted = !*is_quoted;
        }
        if byte == b'\r' || byte == b'\n' {
            self.line += u64::from(self.is_quoted != Some(true));
            return Ok(Some(b'\n'));
        }
        Ok(Some(byte))
    }

    pub fn next_line(&mut self) -> io::Result<Option<TextLine>> {
        if self.peek()?.is_none() {
            return Ok(None);
        }
        let mut line = TextLine { number: self.line, bytes: Vec::new() };
        while let Some(byte) = self.next_byte()?.filter(|&byte| byte != b'\n') {
            push_bounded(&mut line.bytes, byte);
        }
        // Two files that were joined have a byte-order mark between them.
        if line.bytes.starts_with(BYTE_ORDER_MARK) {
            line.bytes.drain(..BYTE_ORDER_MARK.len());
        }
        Ok(Some(line))
    }
}

/// Stops adding bytes one past [`SIZE_LIMIT`], which is enough to show that an item is too large.
pub fn push_bounded(bytes: &mut Vec<u8>, byte: u8) {
    if bytes.len() <= SIZE_LIMIT {
        bytes.push(byte);
    }
}
