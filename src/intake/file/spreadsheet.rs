//! The things that spreadsheets, and their users, do to column names and cells.

/// Whether a long number has been rounded to scientific notation, such as `4.47701E+11`.
pub fn is_rounded_number(cell: &str) -> bool {
    cell.to_uppercase().contains("E+") && cell.replace(',', ".").parse::<f64>().is_ok()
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
