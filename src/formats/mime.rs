//! Reads an e-mail's headers and parts. Every line of the input must end in CRLF.
//!
//! `mail-parser` reads each header's value and decodes each part. The parts are found here, because
//! that library limits neither their number nor their depth.

use std::borrow::Cow;

use mail_parser::{
    Addr, ContentType,
    decoders::{
        base64::base64_decode, charsets::map::charset_decoder,
        quoted_printable::quoted_printable_decode,
    },
    parsers::MessageStream,
};
use percent_encoding::percent_decode_str;

const HEAD_LIMIT: usize = 256 << 10;
const MAX_DEPTH: usize = 20;
const MAX_PARTS: usize = 500;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum MimeError {
    #[error("the headers of the mail, or of one of its parts, are over 256 KiB")]
    HeadTooLarge,
    #[error("a line among the headers is not `Name: value`; put an empty line before the text")]
    NotAHeader,
    #[error("the MIME parts are nested more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("the mail has more than {MAX_PARTS} MIME parts")]
    TooManyParts,
}

/// One header field.
pub struct Header<'a> {
    pub name: &'a str,
    /// The whole field, with its name and its line breaks.
    pub raw: &'a [u8],
    value: &'a [u8],
}

impl<'a> Header<'a> {
    pub fn is(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }

    /// The value, decoded and on one line.
    pub fn text(&self) -> String {
        let value = MessageStream::new(self.value).parse_unstructured();
        value.as_text().unwrap_or_default().replace(char::is_control, " ").trim().into()
    }

    /// False if the value has raw bytes in some other charset, which nothing declares.
    pub fn is_utf8(&self) -> bool {
        str::from_utf8(self.value).is_ok()
    }

    pub fn addresses(&self) -> Vec<Addr<'a>> {
        let list = MessageStream::new(self.value).parse_address().into_address();
        list.map(|list| list.into_list()).unwrap_or_default()
    }

    fn with_parameters(&self) -> Option<ContentType<'a>> {
        MessageStream::new(self.value).parse_content_type().into_content_type()
    }
}

/// A whole mail, or one of its parts.
pub struct Entity<'a> {
    pub headers: Vec<Header<'a>>,
    pub body: &'a [u8],
}

impl<'a> Entity<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, MimeError> {
        let mut headers = Vec::new();
        let mut rest = bytes;
        while !rest.is_empty() && !rest.starts_with(b"\r\n") {
            let mut lines = rest.split_inclusive(|&byte| byte == b'\n');
            let first = lines.next().unwrap_or_default();
            let folded = lines.take_while(|line| matches!(line[0], b' ' | b'\t'));
            let (raw, after) = rest.split_at(first.len() + folded.map(<[u8]>::len).sum::<usize>());
            let colon = first.iter().position(|&byte| byte == b':').ok_or(MimeError::NotAHeader)?;
            let name = str::from_utf8(raw[..colon].trim_ascii_end()).unwrap_or_default();
            if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_graphic()) {
                return Err(MimeError::NotAHeader);
            }
            headers.push(Header { name, raw, value: &raw[colon + 1..] });
            rest = after;
            if bytes.len() - rest.len() > HEAD_LIMIT {
                return Err(MimeError::HeadTooLarge);
            }
        }
        Ok(Self { headers, body: rest.get(2..).unwrap_or_default() })
    }

    pub fn header(&self, name: &str) -> Option<&Header<'a>> {
        self.headers.iter().find(|header| header.is(name))
    }

    /// The parts that hold content, in order. An attached e-mail counts as one part.
    pub fn parts(&self) -> Result<Vec<Part<'a>>, MimeError> {
        let mut parts = Vec::new();
        self.collect_parts(&[], &mut parts, &mut 0)?;
        Ok(parts)
    }

    fn collect_parts(
        &self,
        within: &[String],
        parts: &mut Vec<Part<'a>>,
        count: &mut usize,
    ) -> Result<(), MimeError> {
        let content_type = self.header("content-type").and_then(Header::with_parameters);
        let media_type = content_type.as_ref().map_or("text/plain".into(), |given| {
            format!("{}/{}", given.ctype(), given.subtype().unwrap_or_default())
                .to_ascii_lowercase()
        });
        let parameter = |name| content_type.as_ref()?.attribute(name).map(String::from);
        let boundary = parameter("boundary").filter(|_| media_type.starts_with("multipart/"));
        let children =
            boundary.map(|boundary| split_at_boundary(self.body, &boundary)).unwrap_or_default();
        if children.is_empty() {
            let disposition = self.header("content-disposition").and_then(Header::with_parameters);
            let filename = disposition.as_ref().and_then(|given| given.attribute("filename"));
            let has =
                |name, value| parameter(name).is_some_and(|it| it.eq_ignore_ascii_case(value));
            let text_of = |name| self.header(name).map(Header::text);
            parts.push(Part {
                filename: filename.map(String::from).or(parameter("name")),
                is_attachment: disposition.is_some_and(|given| given.is_attachment()),
                charset: parameter("charset"),
                method: parameter("method"),
                is_flowed: has("format", "flowed"),
                deletes_space: has("delsp", "yes"),
                content_id: text_of("content-id").map(|id| id.trim_matches(['<', '>']).into()),
                encoding: text_of("content-transfer-encoding")
                    .unwrap_or_default()
                    .to_ascii_lowercase(),
                body: self.body,
                within: within.into(),
                media_type,
            });
            return Ok(());
        }
        *count += children.len();
        if *count > MAX_PARTS {
            return Err(MimeError::TooManyParts);
        }
        if within.len() == MAX_DEPTH {
            return Err(MimeError::TooDeep);
        }
        let within = [within, &[media_type]].concat();
        for (with_line_break, length) in children {
            // The last line break belongs to the boundary, unless it ends the part's headers.
            let mut child = Entity::parse(with_line_break)?;
            child.body =
                &child.body[..child.body.len().saturating_sub(with_line_break.len() - length)];
            child.collect_parts(&within, parts, count)?;
        }
        Ok(())
    }
}

/// Each part with its final line break, and its length without. Stops soon after [`MAX_PARTS`].
fn split_at_boundary<'a>(body: &'a [u8], boundary: &str) -> Vec<(&'a [u8], usize)> {
    let mut parts = Vec::new();
    let mut start = None;
    let mut at = 0;
    for line in body.split_inclusive(|&byte| byte == b'\n') {
        let after =
            line.strip_prefix(b"--").and_then(|rest| rest.strip_prefix(boundary.as_bytes()));
        if let Some(end @ (b"" | b"--")) = after.map(<[u8]>::trim_ascii_end) {
            parts.extend(
                start.map(|start: usize| (&body[start..at], (at - start).saturating_sub(2))),
            );
            if !end.is_empty() || parts.len() > MAX_PARTS {
                return parts;
            }
            start = Some(at + line.len());
        }
        at += line.len();
    }
    // The closing boundary is missing, so the last part runs to the end.
    parts.extend(start.map(|start| (&body[start..], body.len() - start)));
    parts
}

/// A text or a file in a mail.
pub struct Part<'a> {
    /// In lower case, such as `text/plain`.
    pub media_type: String,
    /// The media types of the parts that contain this one, outermost first.
    pub within: Vec<String>,
    pub filename: Option<String>,
    pub is_attachment: bool,
    pub content_id: Option<String>,
    pub charset: Option<String>,
    /// What a calendar part asks for, such as REQUEST.
    pub method: Option<String>,
    is_flowed: bool,
    deletes_space: bool,
    encoding: String,
    pub body: &'a [u8],
}

impl<'a> Part<'a> {
    /// `None` if the transfer encoding is unknown or broken.
    pub fn bytes(&self) -> Option<Cow<'a, [u8]>> {
        match self.encoding.as_str() {
            "base64" => base64_decode(self.body).map(Cow::Owned),
            "quoted-printable" => quoted_printable_decode(self.body).map(Cow::Owned),
            "" | "7bit" | "8bit" | "binary" => Some(self.body.into()),
            _ => None,
        }
    }

    /// `None` if the bytes cannot be read as text. Flowed text comes back unwrapped.
    pub fn text(&self) -> Option<String> {
        let bytes = self.bytes()?;
        let charset = self.charset.as_deref().filter(|name| !name.eq_ignore_ascii_case("us-ascii"));
        let text = match charset.and_then(|name| charset_decoder(name.as_bytes())) {
            Some(decode) => decode(&bytes),
            None => String::from_utf8(bytes.into()).ok()?,
        };
        let text = if self.is_flowed { unwrap_flowed(&text, self.deletes_space) } else { text };
        if text.contains('\0') { None } else { Some(text) }
    }
}

/// Joins the lines that the sender wrapped, by the rules of `format=flowed` in RFC 3676.
fn unwrap_flowed(text: &str, deletes_space: bool) -> String {
    let mut lines: Vec<String> = Vec::new();
    // The quote depth of the last line, if the next line continues it.
    let mut open_depth = None;
    for line in text.split('\n').map(|line| line.trim_end_matches('\r')) {
        let unquoted = line.trim_start_matches('>');
        let quotes = &line[..line.len() - unquoted.len()];
        let words = unquoted.strip_prefix(' ').unwrap_or(unquoted);
        let starts_signature = words == "-- ";
        let is_wrapped = words.ends_with(' ') && !starts_signature;
        let words = if is_wrapped && deletes_space { &words[..words.len() - 1] } else { words };
        match lines.last_mut() {
            Some(last) if open_depth == Some(quotes.len()) && !starts_signature => {
                last.push_str(words);
            }
            _ if quotes.is_empty() => lines.push(words.into()),
            _ => lines.push(format!("{quotes} {words}")),
        }
        open_depth = is_wrapped.then_some(quotes.len());
    }
    lines.join("\r\n")
}

/// Replaces the ID in each `cid:ID` of the HTML for which `replace` returns a new one. `replace` is
/// offered the ID as written, and then with its percent-encoding undone (RFC 2392).
pub fn map_content_ids(html: &str, mut replace: impl FnMut(&str) -> Option<String>) -> String {
    const SCHEME: &str = "cid:";
    let lower_case = html.to_ascii_lowercase();
    let mut pieces = lower_case.split(SCHEME).map(str::len);
    let mut at = pieces.next().unwrap_or_default();
    let mut mapped = html[..at].to_owned();
    for length in pieces {
        let is_quoted = html[..at].ends_with(['"', '\'']);
        let (scheme, piece) = html[at..at + SCHEME.len() + length].split_at(SCHEME.len());
        let end = piece
            .find(|c: char| "\"'<>".contains(c) || (!is_quoted && (c.is_whitespace() || c == ')')));
        let (id, rest) = piece.split_at(end.unwrap_or(length));
        let new_id =
            replace(id).or_else(|| replace(percent_decode_str(id).decode_utf8_lossy().trim()));
        match &new_id {
            Some(new_id) => mapped.extend([SCHEME, new_id, rest]),
            None => mapped.extend([scheme, piece]),
        }
        at += SCHEME.len() + length;
    }
    mapped
}
