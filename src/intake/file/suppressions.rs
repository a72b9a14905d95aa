//! Reads a list of addresses to suppress: our own export, a vendor's, or one address on each line.

use std::{io::Read, iter};

use serde_json::{Map, Value};

use super::{
    format::{self, FileHints, Format},
    item::FileError,
    json,
    spreadsheet::{damage_to_number, normalize_name, parse_time, strip_text_formula},
    table::{CsvReader, decode_lossy},
};
use crate::{
    formats,
    model::{ListName, SuppressionReason, Time, clean_recipient, is_address_or_number},
};

const ADDRESS_LIMIT: usize = 512;
/// The normalized names that exports give to each of our columns.
const ADDRESS: [&str; 12] = [
    "address",
    "to",
    "recipient",
    "email",
    "emailaddress",
    "mail",
    "phone",
    "phonenumber",
    "mobile",
    "mobilenumber",
    "telephone",
    "msisdn",
];
const REASON: [&str; 3] = ["reason", "suppressionreason", "type"];
const SOFT_BOUNCES: [&str; 7] =
    ["softbounce", "soft", "transient", "temporary", "autoresponder", "deferred", "dnserror"];
const SINCE: [&str; 5] = ["since", "created", "createdat", "date", "lastupdatetime"];

pub struct SuppressionRow {
    pub line: u64,
    pub entry: Result<ListedAddresses, String>,
}

#[derive(Default)]
pub struct ListedAddresses {
    /// A row may have both an e-mail address and a phone number.
    pub addresses: Vec<String>,
    /// `None` if the row gives none that we know. Vendors often put a server's whole reply there.
    pub reason: Option<SuppressionReason>,
    pub list: Option<ListName>,
    pub tenant: Option<String>,
    pub note: Option<String>,
    pub since: Option<Time>,
    pub has_unreadable_date: bool,
}

pub type SuppressionRows = Box<dyn Iterator<Item = Result<SuppressionRow, FileError>>>;

/// `column` is the name of the column of addresses, if it has none of the usual names.
pub fn read(
    input: impl Read + 'static,
    column: Option<&str>,
) -> Result<SuppressionRows, FileError> {
    let address_names =
        column.map_or(ADDRESS.map(String::from).into(), |name| vec![normalize_name(name.trim())]);
    let (text, format) = format::open(input, FileHints::default())?;
    if !matches!(format, Format::Csv) {
        let to_row = move |(line, json): json::JsonItem| SuppressionRow {
            line,
            entry: read_json(&json, &address_names),
        };
        return Ok(Box::new(json::items(text, &format).map(move |item| item.map(&to_row))));
    }
    let mut reader = CsvReader::new(text);
    let is_header = |names: &[String], wanted: &[String]| {
        names.iter().any(|name| wanted.contains(&normalize_name(name.trim())))
    };
    let mut above = Vec::new();
    let mut header = match reader.find_header(|names| is_header(names, &address_names))? {
        Some((_, names)) => {
            // Sorting a spreadsheet can move its header down, so the lines above it may be rows too.
            for line in &reader.preamble {
                let entry =
                    reader.split_line(line).map(|cells| read_cells(&names, &cells, &address_names));
                above.extend(
                    entry
                        .filter(Result::is_ok)
                        .map(|entry| Ok(SuppressionRow { line: line.number, entry })),
                );
            }
            names
        }
        None if column.is_none()
            && reader.preamble.iter().all(|line| !line.bytes.contains(&b',')) =>
        {
            reader.read_preamble_again();
            vec![ADDRESS[0].into()]
        }
        None => {
            let why = format!(
                "no header has the column `{}`; add such a header, or name the column with --column",
                column.unwrap_or("address`, `email` or `phone")
            );
            return Err(FileError::Layout {
                line: reader.preamble.first().map_or(1, |line| line.number),
                why,
            });
        }
    };
    let mut next_row = move || {
        while let Some((line, cells)) = reader.next_row()? {
            let entry = match cells.map(decode_lossy) {
                // A file that joins two exports has a second header.
                Ok(cells)
                    if is_header(&cells, &address_names)
                        && !cells.iter().any(|cell| is_address_or_number(cell)) =>
                {
                    header = cells;
                    continue;
                }
                Ok(cells) => read_cells(&header, &cells, &address_names),
                Err(rejection) => Err(rejection.to_string()),
            };
            return Ok(Some(SuppressionRow { line, entry }));
        }
        Ok(None)
    };
    Ok(Box::new(above.into_iter().chain(iter::from_fn(move || next_row().transpose()))))
}

fn read_json(json: &[u8], address_names: &[String]) -> Result<ListedAddresses, String> {
    let members = match formats::json::parse(json, formats::json::VALUE_LIMIT) {
        Ok(Value::Object(members)) => members,
        Ok(text @ Value::String(_)) => Map::from_iter([(address_names[0].clone(), text)]),
        _ => return Err("it is not a whole JSON object".into()),
    };
    let text = |value: Value| match value {
        Value::String(text) => text,
        Value::Number(number) => number.to_string(),
        _ => String::new(),
    };
    let (names, cells): (Vec<_>, Vec<_>) =
        members.into_iter().map(|(name, value)| (name, text(value))).unzip();
    read_cells(&names, &cells, address_names)
}

fn read_cells(
    names: &[String],
    cells: &[String],
    address_names: &[String],
) -> Result<ListedAddresses, String> {
    if cells.iter().skip(names.len()).any(|cell| !cell.trim().is_empty()) {
        return Err(
            "it has more cells than the header; if one holds the separator, put it in quotes"
                .into(),
        );
    }
    let mut row = ListedAddresses::default();
    for (name, cell) in names.iter().zip(cells) {
        let name = normalize_name(name.trim());
        let cell = strip_text_formula(cell);
        match name.as_str() {
            _ if cell.is_empty() => {}
            _ if address_names.contains(&name) => row.addresses.push(read_address(cell)?),
            name if REASON.contains(&name)
                && SOFT_BOUNCES.contains(&normalize_name(cell).as_str()) =>
            {
                return Err("it is a soft bounce, which is no reason to suppress; remove the row, or change its reason".into());
            }
            name if REASON.contains(&name) => row.reason = row.reason.or(read_reason(cell)),
            name if SINCE.contains(&name) => {
                row.since = parse_time(cell, true);
                row.has_unreadable_date = row.since.is_none();
            }
            "list" => {
                row.list =
                    Some(cell.parse().map_err(|why| format!("its `list` cannot be used: {why}"))?)
            }
            "tenant" => row.tenant = Some(cell.into()),
            "note" => row.note = Some(cell.into()),
            _ => {}
        }
    }
    if row.addresses.is_empty() {
        Err("it has no address; if it is an erased entry from an export, remove the row".into())
    } else {
        Ok(row)
    }
}

fn read_address(cell: &str) -> Result<String, String> {
    if let Some(why) = damage_to_number(cell) {
        return Err(format!("the number {why}"));
    }
    let address = clean_recipient(cell);
    let why = if address.contains("***") {
        "the address is masked; export the list as an operator, or with the tenant's key"
    } else if address.contains('\u{fffd}') {
        "the address is not UTF-8; save the file as \"CSV UTF-8\""
    } else if address.len() > ADDRESS_LIMIT || !is_address_or_number(&address) {
        "this is not one e-mail address or phone number"
    } else {
        return Ok(address.into());
    };
    Err(why.into())
}

fn read_reason(cell: &str) -> Option<SuppressionReason> {
    Some(match normalize_name(cell).as_str() {
        "hardbounce" | "bounce" | "bounced" => SuppressionReason::HardBounce,
        "complaint" | "complained" | "spamcomplaint" | "spamreport" | "spam" => {
            SuppressionReason::Complaint
        }
        "optout" | "optedout" | "stop" => SuppressionReason::OptOut,
        "unsubscribe" | "unsubscribed" => SuppressionReason::Unsubscribe,
        "manual" | "manualsuppression" => SuppressionReason::Manual,
        _ => return None,
    })
}
