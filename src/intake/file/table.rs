//! Splits CSV into rows and cells, and reports bad quoting.
//!
//! The `csv` crate never reports bad quoting. With it, one stray quote would put the following
//! rows, other people's numbers and all, into the body of a message, and we would send it.

use std::{collections::VecDeque, io};

use super::text::{TextLine, TextReader};
use crate::{
    intake::{parse::SIZE_LIMIT, rejection::Rejection},
    ledger::ArchiveReason,
};

const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// How many lines of titles and notes may stand above the header.
const PREAMBLE_LIMIT: usize = 20;
/// The most cells in a row. This also bounds how far a broken quote is followed, and so how often a
/// line is read again.
pub(super) const CELL_LIMIT: usize = 1024;
/// The most further lines that one row may span. They stay in memory, in case they have to be read
/// again.
const LINE_LIMIT: usize = 200_000;

pub type Cells = Vec<Vec<u8>>;

pub struct CsvReader {
    text: TextReader,
    /// The lines that followed a broken quote, which must be read again.
    unread: VecDeque<TextLine>,
    separator: u8,
    /// The lines above the header, without the empty ones.
    pub preamble: Vec<TextLine>,
}

impl CsvReader {
    pub fn new(text: TextReader) -> Self {
        Self { text, unread: VecDeque::new(), separator: b',', preamble: Vec::new() }
    }

    fn next_line(&mut self) -> io::Result<Option<TextLine>> {
        match self.unread.pop_front() {
            Some(line) => Ok(Some(line)),
            None => self.text.next_line(),
        }
    }

    /// Reads up to the first line that is a header with one of the separators, and keeps that
    /// separator. Returns the line's number and the column names.
    pub fn find_header(
        &mut self,
        is_header: impl Fn(&[String]) -> bool,
    ) -> io::Result<Option<(u64, Vec<String>)>> {
        while self.preamble.len() <= PREAMBLE_LIMIT
            && let Some(line) = self.next_line()?
        {
            for separator in SEPARATORS {
                self.separator = separator;
                if let Some(names) = self.split_line(&line).filter(|names| is_header(names)) {
                    return Ok(Some((line.number, names)));
                }
            }
            let is_filler = |byte: &u8| byte.is_ascii_whitespace() || SEPARATORS.contains(byte);
            if !line.bytes.iter().all(is_filler) {
                self.preamble.push(line);
            }
        }
        Ok(None)
    }

    /// Reads the lines above the header again, for a file that turns out to have none. Each is one
    /// cell, unless it has a comma.
    pub fn read_preamble_again(&mut self) {
        self.separator = b',';
        for line in self.preamble.drain(..).rev() {
            self.unread.push_front(line);
        }
    }

    /// Splits one line as a whole row. Returns `None` if it is not a valid row.
    pub fn split_line(&self, line: &TextLine) -> Option<Vec<String>> {
        let mut parser = RowParser::default();
        parser.push_line(&line.bytes, self.separator).ok()?;
        parser.into_cells().ok().map(decode_lossy)
    }

    /// The next row that is not empty, and the line that it starts on.
    pub fn next_row(&mut self) -> io::Result<Option<(u64, Result<Cells, Rejection>)>> {
        while let Some(first) = self.next_line()? {
            let cells = self.read_row(&first)?;
            let is_blank = |cell: &Vec<u8>| String::from_utf8_lossy(cell).trim().is_empty();
            if !cells.as_ref().is_ok_and(|cells| cells.iter().all(is_blank)) {
                return Ok(Some((first.number, cells)));
            }
        }
        Ok(None)
    }

    /// Reads the row that starts with `first`. If its quoting is broken, only `first` is rejected,
    /// and the lines after it are read again.
    fn read_row(&mut self, first: &TextLine) -> io::Result<Result<Cells, Rejection>> {
        let mut parser = RowParser::default();
        let mut further_lines = Vec::new();
        let mut result = parser.push_line(&first.bytes, self.separator);
        while result.is_ok()
            && parser.state == CellState::Quoted
            && further_lines.len() < LINE_LIMIT
        {
            let Some(line) = self.next_line()? else { break };
            result = parser.push_line(&line.bytes, self.separator);
            further_lines.push(line);
        }
        if result.is_err() || parser.state == CellState::Quoted {
            for line in further_lines.into_iter().rev() {
                self.unread.push_front(line);
            }
        }
        Ok(result.and_then(|()| parser.into_cells()))
    }
}

pub fn decode_lossy(cells: Cells) -> Vec<String> {
    cells.iter().map(|cell| String::from_utf8_lossy(cell).into()).collect()
}

/// Splits one row, which may span several lines.
#[derive(Default)]
struct RowParser {
    cells: Vec<Vec<u8>>,
    cell: Vec<u8>,
    state: CellState,
    length: usize,
}

/// Where the parser is in the current cell.
#[derive(Clone, Copy, Default, PartialEq)]
enum CellState {
    #[default]
    Start,
    Unquoted,
    Quoted,
    /// Just after a quote, which either closes the cell or is the first of two.
    AfterQuote,
    /// In the spaces after a closing quote.
    Closed,
}

impl RowParser {
    fn push_line(&mut self, line: &[u8], separator: u8) -> Result<(), Rejection> {
        self.length += line.len() + 1;
        if self.length > SIZE_LIMIT {
            return Err(if self.state == CellState::Quoted {
                broken_quote()
            } else {
                Rejection::new(ArchiveReason::TooLarge, "a row may be 14 MiB at most")
            });
        }
        if self.state == CellState::Quoted {
            self.cell.push(b'\n');
        }
        for &byte in line {
            self.state = match (self.state, byte) {
                (CellState::Quoted, b'"') => CellState::AfterQuote,
                (CellState::Quoted, _) | (CellState::AfterQuote, b'"') => {
                    self.push_byte(byte, CellState::Quoted)
                }
                // A spreadsheet can pad each row with thousands of empty columns.
                _ if byte == separator
                    && self.cells.len() >= CELL_LIMIT
                    && self.cell.is_empty() =>
                {
                    CellState::Start
                }
                _ if byte == separator && self.cells.len() >= CELL_LIMIT => {
                    return Err(Rejection::malformed(format!(
                        "the row has over {CELL_LIMIT} cells"
                    )));
                }
                _ if byte == separator => {
                    self.end_cell();
                    CellState::Start
                }
                (CellState::Start, b' ') => CellState::Start,
                (CellState::Start, b'"') => CellState::Quoted,
                (CellState::Start | CellState::Unquoted, _) => {
                    self.push_byte(byte, CellState::Unquoted)
                }
                (CellState::AfterQuote | CellState::Closed, b' ') => CellState::Closed,
                (CellState::AfterQuote | CellState::Closed, _) => return Err(broken_quote()),
            };
        }
        Ok(())
    }

    fn push_byte(&mut self, byte: u8, next: CellState) -> CellState {
        self.cell.push(byte);
        next
    }

    /// Spaces around an unquoted cell are dropped. Spaces inside quotes are kept.
    fn end_cell(&mut self) {
        if self.state == CellState::Unquoted {
            self.cell.truncate(self.cell.trim_ascii_end().len());
        }
        self.cells.push(std::mem::take(&mut self.cell));
    }

    fn into_cells(mut self) -> Result<Cells, Rejection> {
        if self.state == CellState::Quoted {
            return Err(broken_quote());
        }
        self.end_cell();
        Ok(self.cells)
    }
}

fn broken_quote() -> Rejection {
    Rejection::malformed(
        "a quoted cell is not closed properly; close it, and write a quote inside it as \"\"",
    )
}
