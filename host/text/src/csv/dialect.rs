//! Cutting text into records and fields.
//!
//! Inside quotes, a quote is written with the escape character before it, as Spark does, or twice,
//! as RFC 4180 and spreadsheets do. Both are read.

use std::ops::Range;

use crate::number;

#[derive(Clone, Debug, PartialEq)]
pub struct Dialect {
    pub(super) separator: String,
    pub(super) quote: Option<u8>,
    /// `None` if it is the quote itself.
    pub(super) escape: Option<u8>,
    pub(super) escape_given: bool,
    pub(super) escape_escape: Option<u8>,
    pub(super) comment: Option<u8>,
    pub(super) trim_start: bool,
    pub(super) trim_end: bool,
    pub(super) stray_quote: StrayQuote,
}

/// Spark's `unescapedQuoteHandling`: what a quote means that is neither escaped nor ends its field.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum StrayQuote {
    StopAtDelimiter,
    StopAtClosingQuote,
    BackToDelimiter,
    SkipValue,
    RaiseError,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Form {
    Bare,
    Quoted,
    /// Quoted, and it holds escapes, doubled quotes or a carriage return. Has the escape in force.
    Escaped(Option<u8>),
    /// A quote is never closed.
    Open,
    Stray,
}

pub(super) struct Field {
    pub text: Range<usize>,
    /// Where the separator or the line end stands.
    pub end: usize,
    pub form: Form,
}

impl Dialect {
    /// Whether a line is no record.
    #[inline]
    pub fn ignores(&self, line: &str) -> bool {
        let blank = |byte: u8| byte <= b' ' && byte != self.separator.as_bytes()[0];
        line.bytes().next().is_none_or(|first| Some(first) == self.comment) || line.bytes().all(blank)
    }

    /// For `multiLine`: where the first record ends, or `None` if more text is needed to tell.
    pub fn record_length(&self, text: &[u8], is_all: bool) -> Option<usize> {
        let mut at = 0;
        if !text.is_empty() && text.first().copied() == self.comment {
            return memchr::memchr2(b'\n', b'\r', text).or(is_all.then_some(text.len()));
        }
        loop {
            let end = self.field::<true>(text, at, is_all).end;
            match text.get(end) {
                None => return is_all.then_some(end),
                Some(b'\n' | b'\r') => return Some(end),
                Some(_) => at = end + self.separator.len(),
            }
        }
    }

    /// The fields of one record.
    #[inline]
    pub(super) fn fields<'a>(&'a self, record: &'a str) -> impl Iterator<Item = Field> + 'a {
        let mut at = 0;
        std::iter::from_fn(move || {
            let field = (at <= record.len()).then(|| self.field::<false>(record.as_bytes(), at, true))?;
            at = field.end + self.separator.len();
            Some(field)
        })
    }

    pub(super) fn split(&self, record: &str) -> Vec<String> {
        self.fields(record).map(|field| self.text(record, &field, &mut String::new()).to_owned()).collect()
    }

    /// With `LINES`, a line end outside of quotes also ends the field.
    #[inline(always)]
    fn field<const LINES: bool>(&self, bytes: &[u8], mut start: usize, is_all: bool) -> Field {
        if self.trim_start {
            start = self.past_spaces(bytes, start);
        }
        let Some(quote) = self.quote.filter(|quote| bytes.get(start) == Some(quote)) else {
            let end = self.bare_end::<LINES>(bytes, start);
            return Field { text: start..end, end, form: Form::Bare };
        };
        let field = self.quoted::<LINES>(bytes, start, quote, self.escape);
        // In `"C:\data\",1` the backslash is no escape: only without it is the field well formed.
        if !self.escape_given && (field.form == Form::Stray || (field.form == Form::Open && is_all)) {
            let plain = self.quoted::<LINES>(bytes, start, quote, None);
            if !matches!(plain.form, Form::Open | Form::Stray) {
                return plain;
            }
        }
        field
    }

    #[inline(always)]
    fn is_end<const LINES: bool>(&self, bytes: &[u8], at: usize) -> bool {
        let separator = self.separator.as_bytes();
        bytes.get(at).is_none_or(|byte| {
            (*byte == separator[0] && (separator.len() == 1 || bytes[at..].starts_with(separator)))
                || (LINES && matches!(byte, b'\n' | b'\r'))
        })
    }

    #[inline(always)]
    fn bare_end<const LINES: bool>(&self, bytes: &[u8], mut at: usize) -> usize {
        while !self.is_end::<LINES>(bytes, at) {
            at += 1;
        }
        at
    }

    fn past_spaces(&self, bytes: &[u8], mut at: usize) -> usize {
        while !self.is_end::<true>(bytes, at) && bytes[at] <= b' ' {
            at += 1;
        }
        at
    }

    fn quoted<const LINES: bool>(&self, bytes: &[u8], start: usize, quote: u8, escape: Option<u8>) -> Field {
        let (mut at, mut form) = (start + 1, Form::Quoted);
        while let Some(skipped) = memchr::memchr3(quote, escape.unwrap_or(quote), b'\r', &bytes[at..]) {
            at += skipped;
            if self.is_escape(&bytes[at..], escape) {
                (at, form) = (at + 2, Form::Escaped(escape));
            } else if bytes[at] != quote {
                (at, form) = (at + 1, Form::Escaped(escape));
            } else {
                let end = self.past_spaces(bytes, at + 1);
                if self.is_end::<LINES>(bytes, end) {
                    return Field { text: start + 1..at, end, form };
                }
                let from = match self.stray_quote {
                    StrayQuote::StopAtClosingQuote => {
                        at += 1;
                        continue;
                    }
                    StrayQuote::BackToDelimiter => start,
                    _ => at,
                };
                let end = self.bare_end::<LINES>(bytes, from);
                return Field { text: start..end, end, form: Form::Stray };
            }
        }
        Field { text: start + 1..bytes.len(), end: bytes.len(), form: Form::Open }
    }

    /// Whether the first byte only says that the second stands for itself.
    fn is_escape(&self, bytes: &[u8], escape: Option<u8>) -> bool {
        let [first, second] = [0, 1].map(|at| bytes.get(at).copied());
        match second {
            None => false,
            _ if second == self.quote => first == self.quote || first == escape,
            _ => second == escape && first == self.escape_escape,
        }
    }

    /// What a field says. Only one with escapes is copied, into `scratch`.
    #[inline(always)]
    pub(super) fn text<'s>(&self, record: &'s str, field: &Field, scratch: &'s mut String) -> &'s str {
        let text = &record[field.text.clone()];
        match field.form {
            Form::Bare if self.trim_end => text.trim_end_matches(|c| c <= ' '),
            Form::Escaped(escape) => self.unescape(text, escape, scratch),
            Form::Open => self.unescape(text, self.escape, scratch),
            Form::Stray if self.stray_quote == StrayQuote::SkipValue => "",
            _ => text,
        }
    }

    fn unescape<'s>(&self, text: &str, escape: Option<u8>, out: &'s mut String) -> &'s str {
        let (bytes, mut copied, mut at) = (text.as_bytes(), 0, 0);
        out.clear();
        while at < bytes.len() {
            // Line ends inside a field become `\n`, so that a file reads the same from Windows.
            if self.is_escape(&bytes[at..], escape) || bytes[at..].starts_with(b"\r\n") {
                out.push_str(&text[copied..at]);
                at += 1;
                copied = at;
            }
            at += 1;
        }
        out.push_str(&text[copied..]);
        out
    }

    pub(super) fn trimmed<'t>(&self, text: &'t str) -> &'t str {
        match (self.trim_start, self.trim_end) {
            (true, true) => number::trim(text),
            (true, false) => text.trim_start_matches(|c| c <= ' '),
            (false, true) => text.trim_end_matches(|c| c <= ' '),
            (false, false) => text,
        }
    }
}
