//! Turns one sheet of an `.xlsx` workbook into CSV, which is then read like any other.

use std::{
    fs::File,
    io::{self, BufReader, BufWriter, Read, Seek, Write},
};

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx};

use super::table::CELL_LIMIT;
use crate::formats::config_values::one_of;

/// The most bytes in a workbook, once it is unzipped. Its texts are held in memory.
const UNZIPPED_LIMIT: u64 = 512 << 20;
/// Many cells can share one text, so the CSV has a limit of its own.
const CSV_LIMIT: u64 = 2 << 30;
const LAST_ROW: u32 = 1 << 20;
/// A spreadsheet keeps only 15 digits of a number.
const LARGEST_EXACT: f64 = 1e15;

type Workbook = Xlsx<BufReader<File>>;

/// Returns a temporary file that has one CSV row for each row of the sheet, empty ones included, and
/// the number of its last row.
pub fn to_csv(input: impl Read, sheet: Option<&str>) -> io::Result<(File, u64)> {
    let mut file = tempfile::tempfile()?;
    io::copy(&mut input.take(UNZIPPED_LIMIT + 1), &mut file)?;
    check_size(&mut file)?;
    let mut workbook = Xlsx::new(BufReader::new(file)).map_err(not_a_workbook)?;
    let sheet = choose_sheet(&mut workbook, sheet)?;
    let mut csv = BufWriter::new(tempfile::tempfile()?);
    let last_row = sheet.map_or(Ok(0), |sheet| write_sheet(&mut workbook, &sheet, &mut csv))?;
    let mut csv = csv.into_inner()?;
    csv.rewind()?;
    Ok((csv, last_row))
}

fn not_a_workbook(cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!(
        "it is a zip file, but no whole .xlsx workbook ({cause}); save it as .xlsx or CSV"
    ))
}

fn too_large() -> io::Error {
    io::Error::other(
        "the workbook is over 512 MiB once it is unzipped; save it as CSV, which has no limit",
    )
}

/// A zip file can understate its sizes, so each part is really unzipped.
fn check_size(file: &mut File) -> io::Result<()> {
    if file.stream_position()? > UNZIPPED_LIMIT {
        return Err(too_large());
    }
    let mut archive = zip::ZipArchive::new(BufReader::new(&mut *file)).map_err(not_a_workbook)?;
    let mut size = 0;
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(not_a_workbook)?;
        size += io::copy(&mut part.take(UNZIPPED_LIMIT + 1 - size), &mut io::sink())
            .map_err(not_a_workbook)?;
        if size > UNZIPPED_LIMIT {
            return Err(too_large());
        }
    }
    file.rewind()
}

/// The named sheet, or else the only visible one that is not empty. `None` if all are empty.
fn choose_sheet(workbook: &mut Workbook, wanted: Option<&str>) -> io::Result<Option<String>> {
    let mut sheets = workbook.sheets_metadata().to_vec();
    sheets.retain(|sheet| sheet.typ == SheetType::WorkSheet);
    if let Some(wanted) = wanted {
        let found =
            sheets.iter().find(|sheet| sheet.name.trim().eq_ignore_ascii_case(wanted.trim()));
        let names = one_of(sheets.iter().map(|sheet| &sheet.name));
        let why = format!("the workbook has no sheet `{wanted}`; use one of {names}");
        return found.map(|sheet| Some(sheet.name.clone())).ok_or(io::Error::other(why));
    }
    let mut filled = Vec::new();
    for sheet in sheets.into_iter().filter(|sheet| sheet.visible == SheetVisible::Visible) {
        let mut cells = workbook.worksheet_cells_reader(&sheet.name).map_err(not_a_workbook)?;
        while let Some(cell) = cells.next_cell().map_err(not_a_workbook)? {
            if !cell_text(cell.get_value()).trim().is_empty() {
                filled.push(sheet.name.clone());
                break;
            }
        }
    }
    if filled.len() > 1 {
        let names = one_of(&filled);
        let why = format!(
            "the workbook has several sheets ({names}); keep one, or for `send` name one with --sheet"
        );
        return Err(io::Error::other(why));
    }
    Ok(filled.pop())
}

fn write_sheet(workbook: &mut Workbook, sheet: &str, csv: &mut impl Write) -> io::Result<u64> {
    let mut cells = workbook.worksheet_cells_reader(sheet).map_err(not_a_workbook)?;
    let mut at = (0, 0);
    let mut is_first = true;
    let mut size = 0;
    while let Some(cell) = cells.next_cell().map_err(not_a_workbook)? {
        let text = cell_text(cell.get_value());
        let (row, column) = cell.get_position();
        if text.is_empty() {
            continue;
        }
        if (!is_first && (row, column) <= at) || row >= LAST_ROW {
            return Err(not_a_workbook("its cells are out of order"));
        }
        if column as usize >= CELL_LIMIT {
            return Err(io::Error::other(format!("row {} has over {CELL_LIMIT} columns", row + 1)));
        }
        let from_column = if row > at.0 { 0 } else { at.1 };
        let gap = "\n".repeat((row - at.0) as usize) + &",".repeat((column - from_column) as usize);
        size += (gap.len() + text.len()) as u64;
        if size > CSV_LIMIT {
            return Err(too_large());
        }
        write!(csv, "{gap}\"{}\"", text.replace('"', "\"\""))?;
        at = (row, column);
        is_first = false;
    }
    Ok(u64::from(at.0) + 1)
}

/// A cell's value. Its number format, such as a currency sign or leading zeros, is not applied.
fn cell_text(value: &DataRef) -> String {
    match value {
        DataRef::Empty => String::new(),
        DataRef::Int(number) => number.to_string(),
        // This is written as a spreadsheet shows a number that it has rounded, so that it is refused.
        DataRef::Float(number) if number.abs() >= LARGEST_EXACT => {
            format!("{number:E}").replace('E', "E+")
        }
        // Rounding to 15 digits shows 0.1 + 0.2 as 0.3, as the spreadsheet does.
        DataRef::Float(number) => format!("{number:.14e}").parse().unwrap_or(*number).to_string(),
        DataRef::Bool(value) => value.to_string().to_uppercase(),
        DataRef::SharedString(text) => (*text).into(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            text.clone()
        }
        DataRef::DateTime(time) => date_text(time),
        DataRef::Error(error) => error.to_string(),
    }
}

fn date_text(time: &ExcelDateTime) -> String {
    let (year, month, day, hour, minute, second, _) = time.to_ymd_hms_milli();
    let date = format!("{year:04}-{month:02}-{day:02}");
    let clock = if second == 0 {
        format!("{hour:02}:{minute:02}")
    } else {
        format!("{hour:02}:{minute:02}:{second:02}")
    };
    match time.as_f64() {
        days if days < 1.0 => clock,
        days if time.is_duration() => format!("{}:{minute:02}", (days * 24.0).floor()),
        days if days.fract() == 0.0 => date,
        _ => format!("{date} {clock}"),
    }
}
