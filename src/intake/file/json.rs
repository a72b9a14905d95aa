//! Finds where each JSON item starts and ends. serde's own streams stop at the first bad
//! item, put no bound on one, and cannot enter an array.

use std::{io, iter};

use super::{
    FileError, Format,
    text::{Text, keep},
};

/// The line that it starts on, and its bytes.
pub type Item = (u64, Vec<u8>);

pub(super) fn items(
    text: Text,
    format: &Format,
) -> Box<dyn Iterator<Item = Result<Item, FileError>>> {
    match format {
        Format::JsonDocuments => Box::new(documents(text)),
        _ => Box::new(lines(text)),
    }
}

/// One object a line.
fn lines(mut text: Text) -> impl Iterator<Item = Result<Item, FileError>> {
    let lines = iter::from_fn(move || text.next_line().transpose());
    let filled =
        lines.filter(|line| !line.as_ref().is_ok_and(|line| line.bytes.trim_ascii().is_empty()));
    filled.map(|line| Ok(line.map(|line| (line.number, line.bytes))?))
}

/// An array of objects, or objects one after another, however they are laid out.
fn documents(mut text: Text) -> impl Iterator<Item = Result<Item, FileError>> {
    let mut in_array = false;
    iter::from_fn(move || next_document(&mut text, &mut in_array).transpose())
}

fn next_document(text: &mut Text, in_array: &mut bool) -> Result<Option<Item>, FileError> {
    loop {
        match text.peek()? {
            None if std::mem::take(in_array) => {
                let why = "the file ends before the array's `]`; if it was cut short, send the whole of it";
                return Err(FileError::Layout { line: text.line(), why: why.into() });
            }
            None => return Ok(None),
            Some(b'[') if !*in_array => *in_array = true,
            Some(b']') => *in_array = false,
            Some(byte) if byte == b',' || byte.is_ascii_whitespace() => {}
            Some(_) => return Ok(Some((text.line(), value(text)?))),
        }
        text.byte()?;
    }
}

/// The bytes of one value, valid or not.
fn value(text: &mut Text) -> io::Result<Vec<u8>> {
    let (mut bytes, mut depth, mut in_string, mut escaped) = (Vec::new(), 0_u64, false, false);
    while let Some(byte) = text.byte()? {
        keep(&mut bytes, byte);
        match byte {
            // No JSON string spans lines, so a missing quote does not swallow the next item's.
            b'\n' => (in_string, escaped) = (false, false),
            _ if escaped => escaped = false,
            b'\\' if in_string => escaped = true,
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        let ended =
            matches!(byte, b'}' | b']' | b'\n') || matches!(text.peek()?, Some(b',' | b']'));
        if depth == 0 && !in_string && ended {
            break;
        }
    }
    Ok(bytes)
}
