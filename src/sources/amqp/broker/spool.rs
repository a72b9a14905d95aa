//! A first-in, first-out queue of bytes in temporary files.
//!
//! The files have no name, so they go when the process does. Nothing in them has been acknowledged,
//! so they need not be durable. The calls block, which is fine on lapin's own I/O thread.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, Read, Seek, Take, Write},
};

/// One file is read while the next is written, so that a spool which is never empty still gives its
/// disk space back.
#[derive(Default)]
pub struct Spool {
    reading: Option<Take<File>>,
    writing: Option<File>,
    /// The length of `writing`, without what a failed write left at its end.
    written: u64,
    /// The bytes of a failed write. They come after both files.
    unwritten: VecDeque<u8>,
    has_warned: bool,
}

impl Spool {
    /// False from a failed write until everything has been read.
    pub fn has_room(&self) -> bool {
        self.unwritten.is_empty()
    }

    /// Call this only if the spool has room. Bytes that cannot be written stay in memory.
    pub fn push(&mut self, bytes: &[u8]) {
        let Err(error) = self.write(bytes) else { return };
        self.unwritten.extend(bytes);
        if !self.has_warned {
            self.has_warned = true;
            tracing::warn!(
                %error,
                "prefetched messages cannot be written to a temporary file, so the broker may \
                 close the connection; set TMPDIR to a folder with room, or lower `prefetch`"
            );
        }
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let file = match &mut self.writing {
            Some(file) => file,
            None => self.writing.insert(tempfile::tempfile()?),
        };
        file.write_all(bytes)?;
        self.written += bytes.len() as u64;
        Ok(())
    }

    /// Takes the oldest bytes. Returns 0 if the spool is empty.
    pub fn pop(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if let Some(file) = &mut self.reading
                && file.limit() > 0
            {
                return file.read(buffer);
            }
            self.reading = None;
            let Some(mut file) = self.writing.take() else { return self.unwritten.read(buffer) };
            file.rewind()?;
            self.reading = Some(file.take(std::mem::take(&mut self.written)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_come_out_in_order_when_writes_and_reads_alternate() {
        let mut spool = Spool::default();
        let mut popped = Vec::new();
        let mut buffer = [0; 2];

        for piece in ["abcde", "f", "ghi", "", "", "", "", "j", ""] {
            spool.push(piece.as_bytes());
            let count = spool.pop(&mut buffer).unwrap();
            popped.extend_from_slice(&buffer[..count]);
        }

        assert_eq!(popped, b"abcdefghij");
    }
}
