//! Cutting a piece of a text file into records, and knowing the line of each.

use std::io::Read;

use encoding_rs::{Encoding, UTF_8};
use memchr::{memchr2, memchr2_iter, memmem};
use wasmill_model::{Error, Result};
use wasmill_text::csv::Dialect;

use super::{
    Piece,
    codec::{self, Codec},
};

pub(super) const MAX_RECORD: usize = 64 << 20;
const BLOCK: usize = 256 << 10;
const BOM: &[u8] = "\u{feff}".as_bytes();

#[derive(Clone)]
pub(super) enum Framing {
    /// Records end at LF, CRLF or CR.
    Lines,
    Separator(String),
    /// Lines, but not those that end inside quotes.
    Csv(Dialect),
    Whole,
    /// The whole file, unless that is too long and an array: then its elements.
    Json,
    JsonElements,
}

/// How a file's bytes become UTF-8.
#[derive(Clone, Copy)]
pub(super) struct Decoding {
    pub format: &'static str,
    pub encoding: &'static Encoding,
    pub max_ratio: u64,
}

/// A place to come back to.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    pub position: u64,
    lines: u64,
}

pub(super) struct Records<'a> {
    pub framing: Framing,
    piece: &'a Piece,
    decoding: Decoding,
    source: Box<dyn Read>,
    /// The file is plain UTF-8 lines, so its pieces can be read apart.
    splittable: bool,
    buffer: Vec<u8>,
    /// The position in the text of the buffer's first byte, and where in it the next record starts.
    base: u64,
    next: usize,
    exhausted: bool,
    /// Keeps all that is read in the buffer, until [`Self::rewind`].
    holding: bool,
    /// Where reading began, the lines ended since then, and those ended before the latest record.
    origin: u64,
    lines: u64,
    lines_before_record: u64,
}

impl<'a> Records<'a> {
    /// Starts at the start of the file. `None` if the file cannot be split and another piece reads it all.
    pub fn open(piece: &'a Piece, framing: Framing, decoding: Decoding) -> Result<Option<Self>> {
        let file = &piece.file;
        let unreadable = |error| file.unreadable(decoding.format, error);
        let head = file.bytes(0, file.size().min(codec::HEAD)).map_err(unreadable)?;
        let codec = Codec::detect(file, &head);
        let plain = codec == Ok(Codec::None) && codec::detect_encoding(&head, decoding.encoding) == UTF_8;
        let splittable = plain && matches!(framing, Framing::Lines);
        if !splittable && piece.bytes.start > 0 {
            return Ok(None);
        }
        let codec = codec.map_err(|reason| file.unreadable(decoding.format, reason))?;
        let bytes = codec.reader(file, decoding.max_ratio).map_err(unreadable)?;
        let source =
            if plain { bytes } else { codec::to_utf8(bytes, decoding.encoding).map_err(unreadable)? };
        let buffer =
            Vec::with_capacity(BLOCK.min(file.size() as usize * if plain { 1 } else { 8 } + BOM.len()));
        let mut records = Self {
            framing,
            piece,
            decoding,
            source,
            splittable,
            buffer,
            base: 0,
            next: 0,
            exhausted: false,
            holding: false,
            origin: 0,
            lines: 0,
            lines_before_record: 0,
        };
        records.refill()?;
        records.next = if records.buffer.starts_with(BOM) { BOM.len() } else { 0 };
        Ok(Some(records))
    }

    pub fn mark(&self) -> Mark {
        Mark { position: self.base + self.next as u64, lines: self.lines }
    }

    /// From here on, every mark can be returned to.
    pub fn hold(&mut self) {
        self.holding = true;
    }

    pub fn rewind(&mut self, mark: Mark) {
        (self.next, self.lines, self.holding) = ((mark.position - self.base) as usize, mark.lines, false);
    }

    /// Moves on to the first line that starts in the piece, and returns the position at which it ends.
    pub fn enter_piece(&mut self) -> Result<u64> {
        let bytes = &self.piece.bytes;
        if bytes.start > self.mark().position {
            // The line that holds the byte before the piece belongs to an earlier piece.
            self.origin = bytes.start - 1;
            self.source = Box::new(self.piece.file.stream(self.origin));
            self.buffer.clear();
            (self.base, self.next, self.lines, self.exhausted) = (self.origin, 0, 0, false);
            self.take()?;
        }
        Ok(if self.splittable { bytes.end } else { u64::MAX })
    }

    /// The next record, without what ends it.
    #[inline]
    pub fn take(&mut self) -> Result<Option<&[u8]>> {
        self.lines_before_record = self.lines;
        loop {
            let rest = &self.buffer[self.next..];
            if rest.is_empty() && self.exhausted {
                return Ok(None);
            }
            match self.framing.cut(rest, self.exhausted) {
                Some((length, _)) if length > MAX_RECORD => self.overflow()?,
                Some((length, taken)) => {
                    self.lines += match self.framing {
                        Framing::Lines => 1,
                        _ => count_lines(&rest[..taken], taken),
                    };
                    self.next += taken;
                    return Ok(Some(&self.buffer[self.next - taken..][..length]));
                }
                None if rest.len() > MAX_RECORD + BOM.len() => self.overflow()?,
                None => self.refill()?,
            }
        }
    }

    #[cold]
    fn overflow(&mut self) -> Result<()> {
        let text = self.buffer[self.next..].trim_ascii_start();
        if matches!(self.framing, Framing::Json) && text.starts_with(b"[") {
            self.lines += count_lines(&self.buffer[self.next..], self.buffer.len() - self.next - text.len());
            self.next = self.buffer.len() - text.len() + 1;
            self.framing = Framing::JsonElements;
            return Ok(());
        }
        Err(Error::data(format!(
            "{}: a record is longer than the limit of {} MiB; split it, check `multiLine` and `lineSep`, \
             or set `ignoreCorruptFiles: true`",
            self.place()?,
            MAX_RECORD >> 20
        )))
    }

    fn refill(&mut self) -> Result<()> {
        if !self.holding {
            self.buffer.drain(..self.next);
            self.base += std::mem::take(&mut self.next) as u64;
        }
        // Doubling keeps the search for the end of a long record linear.
        let held = self.buffer.len();
        let wanted = (self.buffer.capacity() - held).max(held.min(MAX_RECORD / 8)) as u64;
        self.buffer.reserve_exact(wanted as usize);
        let read = self.source.by_ref().take(wanted).read_to_end(&mut self.buffer);
        self.exhausted =
            (read.map_err(|error| self.piece.file.unreadable(self.decoding.format, error))? as u64) < wanted;
        Ok(())
    }

    /// The file and line of the latest record.
    pub fn place(&self) -> Result<String> {
        Ok(format!(
            "{}, line {}",
            self.piece.file,
            self.lines_before_origin()? + self.lines_before_record + 1
        ))
    }

    /// Counted only when a message needs it, and then only from the nearest count that is known.
    fn lines_before_origin(&self) -> Result<u64> {
        let (file, mut counts) = (&self.piece.file, self.piece.line_counts.lock());
        let known = counts.partition_point(|(offset, _)| *offset <= self.origin);
        let (mut offset, mut lines) = counts[..known].last().copied().unwrap_or((0, 0));
        if offset < self.origin {
            while offset < self.origin {
                let length = (self.origin - offset).min(BLOCK as u64);
                let block = file
                    .bytes(offset, length + 1)
                    .map_err(|error| file.unreadable(self.decoding.format, error))?;
                (offset, lines) = (offset + length, lines + count_lines(&block, length as usize));
            }
            counts.insert(known, (offset, lines));
        }
        Ok(lines)
    }
}

/// The line ends among the first `length` bytes. A CRLF counts at its LF.
fn count_lines(bytes: &[u8], length: usize) -> u64 {
    memchr2_iter(b'\n', b'\r', &bytes[..length]).filter(|at| !bytes[*at..].starts_with(b"\r\n")).count()
        as u64
}

impl Framing {
    /// The length of the first record, without and with what ends it. `None` if more text is needed.
    #[inline]
    fn cut(&self, text: &[u8], is_all: bool) -> Option<(usize, usize)> {
        let line_end = |at: usize| match text[at..] {
            [] | [b'\r'] if !is_all => None,
            [] => Some((at, at)),
            [b'\r', b'\n', ..] => Some((at, at + 2)),
            _ => Some((at, at + 1)),
        };
        let all = is_all.then_some((text.len(), text.len()));
        match self {
            Self::Lines => line_end(memchr2(b'\n', b'\r', text).unwrap_or(text.len())),
            Self::Csv(dialect) => line_end(dialect.record_length(text, is_all)?),
            Self::Separator(mark) => {
                memmem::find(text, mark.as_bytes()).map(|at| (at, at + mark.len())).or(all)
            }
            Self::Whole | Self::Json => all,
            // Blank space is a record of its own, so that an element is reported at its first line.
            Self::JsonElements => match text.len() - text.trim_ascii_start().len() {
                0 => element_length(text).map(|at| (at, at + 1)).or(all),
                blank => Some((0, blank)),
            },
        }
    }
}

/// Where the comma or bracket stands that ends the first element of a JSON array.
fn element_length(text: &[u8]) -> Option<usize> {
    let (mut depth, mut quote, mut escaped) = (0usize, None, false);
    text.iter().position(|byte| {
        match (quote, *byte) {
            _ if std::mem::take(&mut escaped) => {}
            (Some(_), b'\\') => escaped = true,
            (Some(open), byte) => quote = quote.filter(|_| byte != open),
            (None, b'"' | b'\'') => quote = Some(*byte),
            (None, b',' | b']') if depth == 0 => return true,
            (None, b'{' | b'[') => depth += 1,
            (None, b'}' | b']') => depth = depth.saturating_sub(1),
            _ => {}
        }
        false
    })
}
