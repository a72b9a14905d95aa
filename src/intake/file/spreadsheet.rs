//! The things that spreadsheets, and their users, do to column names and cells.

use jiff::{Timestamp, civil::DateTime, fmt::rfc2822, tz::TimeZone};

use crate::model::Time;

/// Whether a long number has been rounded to scientific notation, such as `4.47701E+11`.
pub fn is_rounded_number(cell: &str) -> bool {
    cell.to_uppercase().contains("E+") && cell.replace(',', ".").parse::<f64>().is_ok()
}

/// Whether a phone number has been stored as a decimal number, such as `447400123456.0`.
pub fn is_decimal_number(cell: &str) -> bool {
    cell.split_once(['.', ',']).is_some_and(|(whole, fraction)| {
        let whole = whole.trim_start_matches('+');
        whole.len() >= 7
            && whole.bytes().all(|byte| byte.is_ascii_digit())
            && matches!(fraction, "0" | "00")
    })
}

/// Why a cell that should hold a recipient or an ID has lost it, if a spreadsheet has changed it.
pub fn damage_to_number(cell: &str) -> Option<String> {
    let fix = "format the column as text and export again";
    if is_rounded_number(cell) {
        Some(format!("is {cell}: a spreadsheet has rounded it; {fix}"))
    } else if is_decimal_number(cell) {
        Some(format!("is {cell}: it was stored as a number, and may have lost a + or a 0; {fix}"))
    } else {
        None
    }
}

/// Whether a spreadsheet would take this text for a number, and save it with other digits.
pub fn is_changed_by_spreadsheets(text: &str) -> bool {
    let is_number = text.parse::<f64>().is_ok_and(f64::is_finite);
    is_number
        && ((text.len() > 1 && text.starts_with(['0', '+']))
            || text.len() > 11
            || text.contains(['e', 'E']))
}

/// Whether a cell shows that its formula has failed.
pub fn is_formula_error(cell: &str) -> bool {
    ["#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!"].contains(&cell.trim())
}

/// `None` if the text could mean two days, as 01/02/2031 could.
fn parse_spelled_date(text: &str) -> Option<DateTime> {
    let dates = ["%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y", "%b %d, %Y"];
    let formats = dates
        .iter()
        .flat_map(|date| ["", " %H:%M", " %H:%M:%S"].map(|time| format!("{date}{time}")));
    let mut readings = formats
        .filter_map(|format| DateTime::strptime(format, text).ok())
        .filter(|time| time.year() >= 1970);
    let first = readings.next()?;
    if readings.all(|other| other == first) { Some(first) } else { None }
}

/// Reads a time as exports write it. One with no zone counts only if it is known to be in UTC.
pub fn parse_time(cell: &str, is_utc: bool) -> Option<Time> {
    let without_utc = cell.trim().trim_end_matches("UTC").trim_end();
    let is_utc = is_utc || without_utc.len() < cell.trim().len();
    let from_seconds = || {
        let seconds: i64 = without_utc.split('.').next()?.parse().ok()?;
        // Anything smaller is more likely a spreadsheet's count of days.
        Timestamp::from_second(seconds).ok().filter(|_| (1 << 29..1 << 33).contains(&seconds))
    };
    let in_utc = || {
        let time = without_utc.parse().ok().or_else(|| parse_spelled_date(without_utc))?;
        if is_utc { TimeZone::UTC.to_timestamp(time).ok() } else { None }
    };
    let timestamp = without_utc
        .replace(" +", "+")
        .replace(" -", "-")
        .parse()
        .ok()
        .or_else(|| Some(rfc2822::parse(without_utc).ok()?.timestamp()))
        .or_else(from_seconds)
        .or_else(in_utc)?;
    Some(Time::from_millis(timestamp.as_millisecond()))
}

/// Lowercases a column's name and removes its spaces, underscores and hyphens.
pub fn normalize_name(name: &str) -> String {
    name.to_lowercase().replace([' ', '\u{a0}', '_', '-'], "")
}

/// Turns `="007"` into `007`. An export writes the formula so that a spreadsheet keeps the zeros.
pub fn strip_text_formula(cell: &str) -> &str {
    let cell = cell.trim();
    cell.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell)
}
