//! Finds where each JSON item in a file starts and ends. serde_json's stream reader will not do: it
//! stops at the first bad item, puts no bound on an item's size, and cannot enter an array.

use std::{io, iter};

use super::{
    format::Format,
    item::FileError,
    text::{TextReader, push_bounded},
};

/// The line on which an item starts, and the item's bytes.
pub type JsonItem = (u64, Vec<u8>);

pub fn items(
    text: TextReader,
    format: &Format,
) -> Box<dyn Iterator<Item = Result<JsonItem, FileError>>> {
    match format {
        Format::JsonDocuments => Box::new(documents(text)),
        _ => Box::new(lines(text)),
    }
}

fn lines(mut text: TextReader) -> impl Iterator<Item = Result<JsonItem, FileError>> {
    iter::from_fn(move || next_nonblank_line(&mut text).transpose())
}

fn next_nonblank_line(text: &mut TextReader) -> Result<Option<JsonItem>, FileError> {
    while let Some(line) = text.next_line()? {
        if !line.bytes.trim_ascii().is_empty() {
            return Ok(Some((line.number, line.bytes)));
        }
    }
    Ok(None)
}

fn documents(mut text: TextReader) -> impl Iterator<Item = Result<JsonItem, FileError>> {
    let mut in_array = false;
    iter::from_fn(move || next_document(&mut text, &mut in_array).transpose())
}

fn next_document(
    text: &mut TextReader,
    in_array: &mut bool,
) -> Result<Option<JsonItem>, FileError> {
    loop {
        match text.peek()? {
            None if *in_array => {
                *in_array = false;
                let why = "the file ends before the array's `]`; if it was cut short, send the whole of it";
                return Err(FileError::Layout { line: text.line(), why: why.into() });
            }
            None => return Ok(None),
            Some(b'[') if !*in_array => *in_array = true,
            Some(b']') => *in_array = false,
            Some(byte) if byte == b',' || byte.is_ascii_whitespace() => {}
            Some(_) => return Ok(Some((text.line(), read_value(text)?))),
        }
        text.next_byte()?;
    }
}

/// Reads the bytes of one value, whether or not it is valid JSON.
fn read_value(text: &mut TextReader) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut depth = 0_u64;
    let mut in_string = false;
    let mut escaped = false;
    while let Some(byte) = text.next_byte()? {
        push_bounded(&mut bytes, byte);
        match byte {
            // A JSON string cannot span lines. Ending it here keeps a missing quote from swallowing
            // the next item.
            b'\n' => {
                in_string = false;
                escaped = false;
            }
            _ if escaped => escaped = false,
            b'\\' if in_string => escaped = true,
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        let may_end_here =
            matches!(byte, b'}' | b']' | b'\n') || matches!(text.peek()?, Some(b',' | b']'));
        if depth == 0 && !in_string && may_end_here {
            break;
        }
    }
    Ok(bytes)
}
