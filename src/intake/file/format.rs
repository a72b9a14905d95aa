//! Detects a file's compression, encoding and format.

use std::io::{self, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::{text::TextReader, workbook};

/// How many bytes are read to detect the format.
const HEAD_SIZE: u64 = 64 << 10;

pub enum Format {
    Csv,
    /// One object on each line.
    JsonLines,
    /// An array of objects, or objects one after another, laid out in any way.
    JsonDocuments,
}

/// What is known of a file besides its bytes.
#[derive(Clone, Copy, Default)]
pub struct FileHints<'a> {
    /// That of the file's name. It matters only if the first line is damaged.
    pub extension: Option<&'a str>,
    /// Which sheet of a workbook to read.
    pub sheet: Option<&'a str>,
}

/// The content decides the format, so that standard input works like any file.
pub fn open(input: impl Read + 'static, hints: FileHints) -> io::Result<(TextReader, Format)> {
    open_and_inspect(input, hints, |_| ()).map(|(text, format, ())| (text, format))
}

/// Like [`open`], and also returns what `inspect` makes of the start of the file.
pub fn open_and_inspect<T>(
    mut input: impl Read + 'static,
    FileHints { extension, sheet }: FileHints,
    inspect: impl FnOnce(&[u8]) -> T,
) -> io::Result<(TextReader, Format, T)> {
    let mut magic = Vec::new();
    (&mut input).take(4).read_to_end(&mut magic)?;
    let input = io::Cursor::new(magic.clone()).chain(input);
    let input: Box<dyn Read> = match magic.as_slice() {
        b"PK\x03\x04" => {
            let (csv, last_row) = workbook::to_csv(input, sheet)?;
            return Ok((
                TextReader::counting_rows(Box::new(BufReader::new(csv)), last_row),
                Format::Csv,
                inspect(b""),
            ));
        }
        b"\xd0\xcf\x11\xe0" => {
            let why = "it is an old .xls workbook, or one with a password; save it as .xlsx with no password, or as CSV";
            return Err(io::Error::other(why));
        }
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(input)),
        _ => Box::new(input),
    };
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
