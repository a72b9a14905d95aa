//! Decodes the messages in the answer to a pull. They come in the layout of the broker's commit log.

use std::{collections::BTreeMap, io::Read};

use flate2::read::ZlibDecoder;

const IS_COMPRESSED: u64 = 1;
const BORN_ON_IPV6: u64 = 0x10;
const STORED_ON_IPV6: u64 = 0x20;
/// With this magic number, a topic's length has two bytes.
const MAGIC_OF_VERSION_2: u64 = 0xdaa3_20ab;
/// Intake refuses anything as large as this, so there is no need to inflate more.
const INFLATED_LIMIT: u64 = 16 << 20;

pub struct StoredMessage<'a> {
    pub offset: i64,
    pub retries: u64,
    pub properties: BTreeMap<String, String>,
    pub body: &'a [u8],
    is_compressed: bool,
}

impl StoredMessage<'_> {
    /// `None` if it is compressed with anything but zlib, or is too large.
    pub fn plain_body(&self) -> Option<Vec<u8>> {
        if !self.is_compressed {
            return Some(self.body.into());
        }
        let mut plain = Vec::new();
        let length =
            ZlibDecoder::new(self.body).take(INFLATED_LIMIT).read_to_end(&mut plain).ok()?;
        if (length as u64) < INFLATED_LIMIT { Some(plain) } else { None }
    }
}

/// `None` if the bytes are damaged.
pub fn decode_all(mut bytes: &[u8]) -> Option<Vec<StoredMessage<'_>>> {
    let mut messages = Vec::new();
    while !bytes.is_empty() {
        let length = number(&mut bytes, 4)?.checked_sub(4)?;
        messages.push(decode(take(&mut bytes, length)?)?);
    }
    Some(messages)
}

fn decode(mut bytes: &[u8]) -> Option<StoredMessage<'_>> {
    let bytes = &mut bytes;
    let magic = number(bytes, 4)?;
    let _checksum_queue_and_flag = take(bytes, 12)?;
    let offset = number(bytes, 8)?.try_into().ok()?;
    let _commit_log_offset = take(bytes, 8)?;
    let flags = number(bytes, 4)?;
    for is_ipv6 in [BORN_ON_IPV6, STORED_ON_IPV6] {
        let _time_and_host = take(bytes, if flags & is_ipv6 == 0 { 16 } else { 28 })?;
    }
    let retries = number(bytes, 4)?;
    let _transaction_offset = take(bytes, 8)?;
    let body = with_length(bytes, 4)?;
    let _topic = with_length(bytes, if magic == MAGIC_OF_VERSION_2 { 2 } else { 1 })?;
    let properties = String::from_utf8_lossy(with_length(bytes, 2)?);
    let properties = properties.split('\u{2}').filter_map(|pair| pair.split_once('\u{1}'));
    let properties = properties.map(|(name, value)| (name.into(), value.into())).collect();
    Some(StoredMessage {
        offset,
        retries,
        properties,
        body,
        is_compressed: flags & IS_COMPRESSED != 0,
    })
}

fn take<'a>(bytes: &mut &'a [u8], length: u64) -> Option<&'a [u8]> {
    bytes.split_off(..usize::try_from(length).ok()?)
}

fn number(bytes: &mut &[u8], width: u64) -> Option<u64> {
    Some(take(bytes, width)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
}

fn with_length<'a>(bytes: &mut &'a [u8], width: u64) -> Option<&'a [u8]> {
    let length = number(bytes, width)?;
    take(bytes, length)
}
