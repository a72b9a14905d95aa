//! Reads a vendor's export. Of each row only three cells matter, and any others are passed over.

use std::{collections::BTreeMap, io::Read, iter};

use serde_json::value::RawValue;

use super::{
    FileError, Format,
    columns::{is_rounded_number, letters, unguarded},
    json, open,
    table::{Table, lossy},
    text::Text,
};
use crate::providers::storable;

const TEXT_LIMIT: usize = 255;

/// What the export calls our key, the vendor's ID, and the status.
pub type Names = [String; 3];

pub struct Line {
    pub number: u64,
    /// The error says why it cannot be read.
    pub cells: Result<Stated, String>,
}

pub struct Stated {
    pub reference: Option<String>,
    pub message_id: Option<String>,
    pub status: Option<String>,
}

pub type Lines = Box<dyn Iterator<Item = Result<Line, FileError>>>;

/// `required` says which of the names the operator gave, and so must be there.
pub fn lines(
    input: impl Read + 'static,
    names: Names,
    required: [bool; 3],
) -> Result<Lines, FileError> {
    match open(input, None)? {
        (text, Format::Csv) => csv(text, &names, required),
        (text, format) => {
            let line =
                move |(number, json): json::Item| Line { number, cells: from_json(&json, &names) };
            Ok(Box::new(json::items(text, &format).map(move |item| item.map(&line))))
        }
    }
}

fn csv(text: Text, names: &Names, required: [bool; 3]) -> Result<Lines, FileError> {
    let (mut table, wanted) = (Table::new(text), names.each_ref().map(|name| letters(name)));
    let find = move |header: &[String]| {
        let places = |name: &String| {
            (0..header.len()).filter(|&at| letters(header[at].trim()) == *name).collect()
        };
        wanted.each_ref().map::<_, Vec<usize>>(places)
    };
    let is_header = |header: &[String]| {
        let has = find(header).map(|places| !places.is_empty());
        (has[0] || has[1]) && has[2] && has.iter().zip(required).all(|(has, must)| *has || !must)
    };
    let Some((line, header)) = table.find_header(is_header)? else {
        if table.preamble.is_empty() {
            return Err(FileError::Layout { line: 1, why: "it is empty, with no header".into() });
        }
        let [reference, message_id, status] = names;
        let both = if required[0] || required[1] { "and" } else { "or" };
        let why = format!(
            "no header has the column `{status}`, with `{reference}` {both} `{message_id}`; name the export's own, as with --column \"reference=Client Ref\""
        );
        return Err(FileError::Layout {
            line: table.preamble.first().map_or(1, |it| it.number),
            why,
        });
    };
    let places = find(&header);
    if let Some(twice) = places.iter().position(|places| places.len() > 1) {
        return Err(FileError::Layout {
            line,
            why: format!("two columns are named `{}`; keep one", names[twice]),
        });
    }
    let (width, header_places) = (header.len(), places.clone());
    let read = move |cells: Vec<String>| {
        if cells.iter().skip(width).any(|cell| !cell.trim().is_empty()) {
            return Err(
                "it has more cells than the header; if one holds the separator, put it in quotes"
                    .into(),
            );
        }
        Ok(Stated::of(places.each_ref().map(|places| cells.get(*places.first()?).cloned())))
    };
    // Sorting a sheet moves its header down, so what stands above it may be rows too.
    let above = table.preamble.iter().filter_map(|line| {
        let stated = read(table.split(line).filter(|cells| cells.len() == width)?).ok()?;
        let is_row = stated.status.is_some()
            && stated.reference.as_ref().is_some_and(|it| it.parse::<uuid::Uuid>().is_ok());
        is_row.then_some(Ok(Line { number: line.number, cells: Ok(stated) }))
    });
    let above: Vec<_> = above.collect();
    let below = iter::from_fn(move || {
        loop {
            let (number, cells) = match table.next_row().transpose()? {
                Ok((number, cells)) => (number, cells.map(lossy)),
                Err(error) => return Some(Err(error.into())),
            };
            // Two exports joined together have the header twice.
            let is_header = |cells: &Vec<String>| {
                header_places[2].iter().all(|&at| cells.get(at) == header.get(at))
            };
            if !cells.as_ref().is_ok_and(is_header) {
                return Some(Ok(Line {
                    number,
                    cells: cells.map_err(|why| why.to_string()).and_then(&read),
                }));
            }
        }
    });
    Ok(Box::new(above.into_iter().chain(below)))
}

/// A name with dots reaches into an object, as `metadata.didsend` does.
fn from_json(json: &[u8], names: &Names) -> Result<Stated, String> {
    type Members<'a> = BTreeMap<String, &'a RawValue>;
    fn member(members: &Members, name: &str) -> Option<String> {
        let named = |name: &str| {
            members.iter().find(|(key, _)| letters(key) == letters(name)).map(|(_, it)| it.get())
        };
        match named(name) {
            // A number stays as it was written, however long.
            Some(raw) if raw.starts_with(|c: char| c.is_ascii_digit()) => Some(raw.into()),
            Some(raw) => serde_json::from_str(raw).ok(),
            None => {
                let (outer, inner) = name.split_once('.')?;
                member(&serde_json::from_str(named(outer)?).ok()?, inner)
            }
        }
    }
    crate::formats::json::expect_at_most(json, crate::formats::json::VALUE_LIMIT)
        .map_err(|why| format!("a row {why}"))?;
    let members: Members =
        serde_json::from_slice(json).map_err(|_| "it is not a whole JSON object")?;
    Ok(Stated::of(names.each_ref().map(|name| member(&members, name))))
}

impl Stated {
    fn of(cells: [Option<String>; 3]) -> Self {
        let tidy = |cell: String| storable(unguarded(&cell).trim_start_matches('\''), TEXT_LIMIT);
        let [reference, message_id, status] =
            cells.map(|cell| cell.map(tidy).filter(|it| !it.is_empty()));
        // What a spreadsheet has rounded is no one's ID, and would pass for a second message.
        Self { reference, message_id: message_id.filter(|id| !is_rounded_number(id)), status }
    }
}
