//! Splits CSV into cells, strictly.
//!
//! The `csv` crate never reports bad quoting. With it, one stray quote would put the following
//! rows, other people's numbers and all, into the body of a message, and we would send it.

use std::{collections::VecDeque, io};

use super::text::{Line, Text};
use crate::{
    intake::{Rejection, SIZE_LIMIT},
    ledger::Fault,
};

const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// How many lines of titles and notes may stand above the header.
const PREAMBLE_LIMIT: usize = 20;
/// Also bounds how far a broken quote is followed, and so how often a line is read again.
const CELL_LIMIT: usize = 1024;
/// The lines of a quoted cell are kept, in case they have to be read again.
const LINE_LIMIT: usize = 200_000;

pub type Cells = Vec<Vec<u8>>;

pub struct Table {
    text: Text,
    unread: VecDeque<Line>,
    separator: u8,
    /// The lines above the header, less the empty ones.
    pub preamble: Vec<Line>,
}

impl Table {
    pub fn new(text: Text) -> Self {
        Self { text, unread: VecDeque::new(), separator: b',', preamble: Vec::new() }
    }

    fn next_line(&mut self) -> io::Result<Option<Line>> {
        self.unread.pop_front().map_or_else(|| self.text.next_line(), |line| Ok(Some(line)))
    }

    /// Reads up to the first line that is a header with some separator. Returns its number and names.
    pub fn find_header(
        &mut self,
        is_header: impl Fn(&[String]) -> bool,
    ) -> io::Result<Option<(u64, Vec<String>)>> {
        while let Some(line) = self.next_line()?.filter(|_| self.preamble.len() <= PREAMBLE_LIMIT) {
            for separator in SEPARATORS {
                self.separator = separator;
                if let Some(names) = self.split(&line).filter(|names| is_header(names)) {
                    return Ok(Some((line.number, names)));
                }
            }
            let is_filler = |byte: &u8| byte.is_ascii_whitespace() || SEPARATORS.contains(byte);
            self.preamble.extend((!line.bytes.iter().all(is_filler)).then_some(line));
        }
        Ok(None)
    }

    /// One line on its own.
    pub fn split(&self, line: &Line) -> Option<Vec<String>> {
        let mut record = Record::default();
        record
            .push_line(&line.bytes, self.separator)
            .and_then(|()| record.into_cells())
            .ok()
            .map(lossy)
    }

    /// The next row that is not empty, and the line that it starts on.
    pub fn next_row(&mut self) -> io::Result<Option<(u64, Result<Cells, Rejection>)>> {
        while let Some(first) = self.next_line()? {
            let cells = self.cells(&first)?;
            let is_blank = |cell: &Vec<u8>| String::from_utf8_lossy(cell).trim().is_empty();
            if !cells.as_ref().is_ok_and(|cells| cells.iter().all(is_blank)) {
                return Ok(Some((first.number, cells)));
            }
        }
        Ok(None)
    }

    /// If the quoting is broken, only `first` is lost: the lines after it are read again.
    fn cells(&mut self, first: &Line) -> io::Result<Result<Cells, Rejection>> {
        let (mut record, mut followers) = (Record::default(), Vec::new());
        let mut split = record.push_line(&first.bytes, self.separator);
        while split.is_ok() && record.place == Place::Quoted && followers.len() < LINE_LIMIT {
            let Some(line) = self.next_line()? else { break };
            split = record.push_line(&line.bytes, self.separator);
            followers.push(line);
        }
        if split.is_err() || record.place == Place::Quoted {
            followers.into_iter().rev().for_each(|line| self.unread.push_front(line));
        }
        Ok(split.and_then(|()| record.into_cells()))
    }
}

pub fn lossy(cells: Cells) -> Vec<String> {
    cells.iter().map(|cell| String::from_utf8_lossy(cell).into()).collect()
}

#[derive(Default)]
struct Record {
    cells: Vec<Vec<u8>>,
    cell: Vec<u8>,
    place: Place,
    length: usize,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Place {
    #[default]
    Start,
    Bare,
    Quoted,
    /// Just after a quote, which either closes the cell or is the first of two.
    AfterQuote,
    Closed,
}

impl Record {
    fn push_line(&mut self, line: &[u8], separator: u8) -> Result<(), Rejection> {
        self.length += line.len() + 1;
        if self.length > SIZE_LIMIT {
            return Err(if self.place == Place::Quoted {
                broken_quote()
            } else {
                Rejection::of(Fault::TooLarge, "a row may be 5 MiB at most")
            });
        }
        if self.place == Place::Quoted {
            self.cell.push(b'\n');
        }
        for &byte in line {
            self.place = match (self.place, byte) {
                (Place::Quoted, b'"') => Place::AfterQuote,
                (Place::Quoted, _) | (Place::AfterQuote, b'"') => self.take(byte, Place::Quoted),
                _ if byte == separator && self.cells.len() >= CELL_LIMIT => {
                    return Err(Rejection::malformed(format!(
                        "the row has over {CELL_LIMIT} cells"
                    )));
                }
                _ if byte == separator => {
                    self.end_cell();
                    Place::Start
                }
                (Place::Start, b' ') => Place::Start,
                (Place::Start, b'"') => Place::Quoted,
                (Place::Start | Place::Bare, _) => self.take(byte, Place::Bare),
                (Place::AfterQuote | Place::Closed, b' ') => Place::Closed,
                (Place::AfterQuote | Place::Closed, _) => return Err(broken_quote()),
            };
        }
        Ok(())
    }

    fn take(&mut self, byte: u8, next: Place) -> Place {
        self.cell.push(byte);
        next
    }

    /// Padding around a bare cell is layout. Quotes keep it.
    fn end_cell(&mut self) {
        if self.place == Place::Bare {
            self.cell.truncate(self.cell.trim_ascii_end().len());
        }
        self.cells.push(std::mem::take(&mut self.cell));
    }

    fn into_cells(mut self) -> Result<Cells, Rejection> {
        if self.place == Place::Quoted {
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
