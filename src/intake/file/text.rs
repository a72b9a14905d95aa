//! Reads bytes and lines, and knows the line it is on.

use std::io::{self, BufRead};

use crate::intake::SIZE_LIMIT;

pub struct Text {
    input: Box<dyn BufRead>,
    line: u64,
}

pub struct Line {
    pub number: u64,
    /// Cut off just past the size limit.
    pub bytes: Vec<u8>,
}

impl Text {
    pub fn new(input: Box<dyn BufRead>) -> Self {
        Self { input, line: 1 }
    }

    pub fn line(&self) -> u64 {
        self.line
    }

    pub fn peek(&mut self) -> io::Result<Option<u8>> {
        Ok(self.input.fill_buf()?.first().copied())
    }

    /// Any line ending comes out as one `\n`, so a file means the same wherever it was saved.
    pub fn byte(&mut self) -> io::Result<Option<u8>> {
        let Some(byte) = self.peek()? else { return Ok(None) };
        self.input.consume(1);
        if byte == b'\r' && self.peek()? == Some(b'\n') {
            self.input.consume(1);
        }
        if byte == b'\r' || byte == b'\n' {
            self.line += 1;
            return Ok(Some(b'\n'));
        }
        Ok(Some(byte))
    }

    pub fn next_line(&mut self) -> io::Result<Option<Line>> {
        if self.peek()?.is_none() {
            return Ok(None);
        }
        let mut line = Line { number: self.line, bytes: Vec::new() };
        while let Some(byte) = self.byte()?.filter(|&byte| byte != b'\n') {
            keep(&mut line.bytes, byte);
        }
        Ok(Some(line))
    }
}

/// Keeps just enough of something oversized to show that it is.
pub fn keep(bytes: &mut Vec<u8>, byte: u8) {
    if bytes.len() <= SIZE_LIMIT {
        bytes.push(byte);
    }
}
