//! Detects a file's encoding and format.

use std::io::{self, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::text::TextReader;

/// How many bytes are read to detect the format.
const HEAD_SIZE: u64 = 64 << 10;

pub enum Format {
    Csv,
    /// One object on each line.
    JsonLines,
    /// An array of objects, or objects one after another, laid out in any way.
    JsonDocuments,
}

/// The content decides the format, so that standard input works like any file. The `extension` of
/// the file's name matters only if the first line is damaged.
pub fn open(
    input: impl Read + 'static,
    extension: Option<&str>,
) -> io::Result<(TextReader, Format)> {
    open_and_inspect(input, extension, |_| ()).map(|(text, format, ())| (text, format))
}

/// Like [`open`], and also returns what `inspect` makes of the start of the file.
pub fn open_and_inspect<T>(
    input: impl Read + 'static,
    extension: Option<&str>,
    inspect: impl FnOnce(&[u8]) -> T,
) -> io::Result<(TextReader, Format, T)> {
    let mut input =
        DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
    let mut head = Vec::new();
    (&mut input).take(HEAD_SIZE).read_to_end(&mut head)?;
    // The format is told by the first byte of each of the first two lines that are not blank.
    let mut line_starts = head
        .split(|&byte| byte == b'\n' || byte == b'\r')
        .filter_map(|line| line.trim_ascii().first());
    let first = line_starts.next().copied();
    let second = line_starts.next().copied();
    let format = match (extension.map(str::to_lowercase).as_deref(), first, second) {
        (Some("csv" | "tsv"), ..) if first != Some(b'{') => Format::Csv,
        (_, Some(b'['), _) | (_, Some(b'{'), Some(b'"' | b'}' | b',')) => Format::JsonDocuments,
        (_, Some(b'{'), _) | (Some("json" | "jsonl" | "ndjson"), ..) => Format::JsonLines,
        _ => Format::Csv,
    };
    let inspected = inspect(&head);
    let text = TextReader::new(Box::new(BufReader::new(io::Cursor::new(head).chain(input))));
    Ok((text, format, inspected))
}
