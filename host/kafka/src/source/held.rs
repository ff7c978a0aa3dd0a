//! Records that have been taken from librdkafka and not yet read, in one buffer.

use std::{collections::VecDeque, ops::Range, panic::AssertUnwindSafe};

use rdkafka::{
    Message, Timestamp,
    message::{BorrowedMessage, Header, Headers},
};

type Span = Option<Range<usize>>;

#[derive(Default)]
pub(super) struct Held {
    bytes: Vec<u8>,
    entries: VecDeque<Entry>,
    headers: Vec<(Span, Span)>,
}

struct Entry {
    offset: i64,
    timestamp: Timestamp,
    key: Span,
    value: Span,
    headers: Range<usize>,
}

pub(super) struct Record<'a> {
    held: &'a Held,
    entry: Entry,
}

impl Held {
    /// What has been read counts too, until all of it has.
    pub fn size(&mut self) -> usize {
        if self.entries.is_empty() {
            self.bytes.clear();
            self.headers.clear();
        }
        self.bytes.len() + self.entries.len() * size_of::<Entry>() + size_of_val(&self.headers[..])
    }

    fn keep(&mut self, bytes: Option<&[u8]>) -> Span {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(bytes?);
        Some(start..self.bytes.len())
    }

    pub fn push(&mut self, message: &BorrowedMessage, with_headers: bool) {
        let first_header = self.headers.len();
        if with_headers && let Some(headers) = message.headers() {
            for index in 0..headers.count() {
                // rdkafka panics at a name that is not UTF-8, which must not stop the stream for ever.
                let header = std::panic::catch_unwind(AssertUnwindSafe(|| headers.get(index)));
                let Header { key, value } = header.unwrap_or(Header { key: "\u{fffd}", value: None });
                let header = (self.keep(Some(key.as_bytes())), self.keep(value));
                self.headers.push(header);
            }
        }
        let (key, value) = (self.keep(message.key()), self.keep(message.payload()));
        let headers = first_header..self.headers.len();
        self.entries.push_back(Entry {
            offset: message.offset(),
            timestamp: message.timestamp(),
            key,
            value,
            headers,
        });
    }

    pub fn pop_below(&mut self, end: i64) -> Option<Record<'_>> {
        let entry = self.entries.pop_front_if(|entry| entry.offset < end)?;
        Some(Record { held: self, entry })
    }
}

impl Record<'_> {
    fn bytes(&self, span: &Span) -> Option<&[u8]> {
        span.clone().map(|span| &self.held.bytes[span])
    }

    pub fn offset(&self) -> i64 {
        self.entry.offset
    }

    pub fn timestamp(&self) -> Timestamp {
        self.entry.timestamp
    }

    pub fn key(&self) -> Option<&[u8]> {
        self.bytes(&self.entry.key)
    }

    pub fn value(&self) -> Option<&[u8]> {
        self.bytes(&self.entry.value)
    }

    pub fn headers(&self) -> impl ExactSizeIterator<Item = (Option<&str>, Option<&[u8]>)> {
        self.held.headers[self.entry.headers.clone()].iter().map(|(name, value)| {
            (self.bytes(name).and_then(|name| str::from_utf8(name).ok()), self.bytes(value))
        })
    }
}
