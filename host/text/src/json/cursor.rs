//! JSON's tokens.

use super::{options::Syntax, write_string};
use crate::number;

pub const MAX_DEPTH: usize = 256;

/// Why the text cannot be read any further.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Broken {
    Value,
    Key,
    Colon,
    Comma,
    Escape,
    ControlCharacter,
    LeadingZero,
    TooDeep,
}

pub(super) type Step<T = ()> = Result<T, Broken>;

pub(super) enum Number<'a> {
    Integer(&'a str),
    Fraction(&'a str),
    /// `NaN` or an infinity, without quotes.
    Special(f64),
}

/// The spellings of what JSON has no numbers for. Spark reads them with or without quotes.
pub(super) const SPECIALS: &[(&str, f64)] = &[
    ("NaN", f64::NAN),
    ("Infinity", f64::INFINITY),
    ("+Infinity", f64::INFINITY),
    ("+INF", f64::INFINITY),
    ("-Infinity", f64::NEG_INFINITY),
    ("-INF", f64::NEG_INFINITY),
];

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    pub text: &'a str,
    pub at: usize,
    depth: usize,
    syntax: Syntax,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str, syntax: Syntax) -> Self {
        Self { text, at: 0, depth: 0, syntax }
    }

    #[inline(always)]
    pub fn rest(&self) -> &'a [u8] {
        self.text.as_bytes().get(self.at..).unwrap_or_default()
    }

    #[inline(always)]
    fn byte(&self) -> u8 {
        self.text.as_bytes().get(self.at).copied().unwrap_or(0)
    }

    /// The first byte of the next token, or 0 at the end.
    #[inline(always)]
    pub fn peek(&mut self) -> u8 {
        match self.byte() {
            0..=b' ' | b'/' => self.skip_space(),
            byte => byte,
        }
    }

    fn skip_space(&mut self) -> u8 {
        loop {
            let rest = self.rest();
            self.at += match rest {
                [b' ' | b'\t' | b'\r' | b'\n', ..] => 1,
                [b'/', b'/', ..] if self.syntax.comments => {
                    memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len())
                }
                [b'/', b'*', body @ ..] if self.syntax.comments => match memchr::memmem::find(body, b"*/") {
                    Some(length) => length + 4,
                    None => return b'/',
                },
                _ => return self.byte(),
            };
        }
    }

    pub fn is_done(&mut self) -> bool {
        self.peek() == 0 && self.at >= self.text.len()
    }

    #[inline(always)]
    pub fn word(&mut self, word: &str) -> bool {
        let found = self.rest().starts_with(word.as_bytes());
        self.at += if found { word.len() } else { 0 };
        found
    }

    /// Steps into an array or an object, and says whether it has a first entry.
    #[inline(always)]
    pub fn open(&mut self, close: u8) -> Step<bool> {
        if self.depth == MAX_DEPTH {
            return Err(Broken::TooDeep);
        }
        self.at += 1;
        let filled = self.peek() != close;
        self.depth += usize::from(filled);
        self.at += usize::from(!filled);
        Ok(filled)
    }

    /// Steps over what follows an entry, and says whether there is another.
    #[inline(always)]
    pub fn next(&mut self, close: u8) -> Step<bool> {
        let more = match self.peek() {
            b',' => true,
            byte if byte == close => false,
            _ => return Err(Broken::Comma),
        };
        self.at += 1;
        self.depth -= usize::from(!more);
        Ok(more)
    }

    #[inline(always)]
    pub fn is_quote(&self, byte: u8) -> bool {
        byte == b'"' || (byte == b'\'' && self.syntax.single_quotes)
    }

    /// A key and its colon.
    pub fn key<'s>(&mut self, scratch: &'s mut String) -> Step<&'s str>
    where
        'a: 's,
    {
        let first = self.peek();
        let key = if self.is_quote(first) {
            self.string(scratch)?
        } else {
            let rest = &self.text[self.at..];
            let length =
                rest.find(|c: char| !c.is_alphanumeric() && !"_$@#*+-".contains(c)).unwrap_or(rest.len());
            if length == 0 || !self.syntax.bare_keys {
                return Err(Broken::Key);
            }
            self.at += length;
            &rest[..length]
        };
        if self.peek() != b':' {
            return Err(Broken::Colon);
        }
        self.at += 1;
        Ok(key)
    }

    /// The string whose opening quote is next. Only one with escapes is copied, into `scratch`.
    #[inline(always)]
    pub fn string<'s>(&mut self, scratch: &'s mut String) -> Step<&'s str>
    where
        'a: 's,
    {
        let quote = self.byte();
        self.at += 1;
        let plain = self.plain_run(quote);
        if self.byte() == quote {
            self.at += 1;
            return Ok(plain);
        }
        scratch.clear();
        scratch.push_str(plain);
        self.unescape(quote, scratch).map(|()| scratch.as_str())
    }

    /// Takes all up to the next quote, backslash or control character, looking at eight bytes at once.
    #[inline(always)]
    fn plain_run(&mut self, quote: u8) -> &'a str {
        const ONES: u64 = u64::MAX / 255;
        let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word & (ONES << 7);
        let start = self.at;
        while let Some(chunk) = self.rest().first_chunk() {
            let word = u64::from_le_bytes(*chunk);
            let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
            let stops = equal(quote) | equal(b'\\') | below(word, b' ');
            if stops != 0 {
                self.at += stops.trailing_zeros() as usize / 8;
                return &self.text[start..self.at];
            }
            self.at += 8;
        }
        self.at += self
            .rest()
            .iter()
            .take_while(|byte| **byte != quote && **byte != b'\\' && **byte >= b' ')
            .count();
        &self.text[start..self.at]
    }

    fn unescape(&mut self, quote: u8, out: &mut String) -> Step {
        loop {
            match self.take_char().ok_or(Broken::Value)? {
                c if c == char::from(quote) => return Ok(()),
                '\\' => out.push(self.escape()?),
                c if self.syntax.control_characters => out.push(c),
                _ => return Err(Broken::ControlCharacter),
            }
            out.push_str(self.plain_run(quote));
        }
    }

    fn take_char(&mut self) -> Option<char> {
        self.text[self.at..].chars().next().inspect(|c| self.at += c.len_utf8())
    }

    fn escape(&mut self) -> Step<char> {
        Ok(match self.take_char().ok_or(Broken::Escape)? {
            'n' => '\n',
            't' => '\t',
            'r' => '\r',
            'b' => '\u{8}',
            'f' => '\u{c}',
            'u' => {
                let first = self.code_unit()?;
                let mut ahead = *self;
                if (0xd800..0xdc00).contains(&first)
                    && ahead.word("\\u")
                    && let Some(Ok(pair)) = char::decode_utf16([first, ahead.code_unit()?]).next()
                {
                    *self = ahead;
                    return Ok(pair);
                }
                // Java's encoder writes half a surrogate pair as a question mark.
                char::from_u32(first.into()).unwrap_or('?')
            }
            c @ ('"' | '\\' | '/') => c,
            c if self.syntax.any_escape || (c == '\'' && self.syntax.single_quotes) => c,
            _ => return Err(Broken::Escape),
        })
    }

    fn code_unit(&mut self) -> Step<u16> {
        let digits = self.rest().first_chunk::<4>().ok_or(Broken::Escape)?;
        let unit =
            digits.iter().try_fold(0, |unit, byte| Some(unit * 16 + char::from(*byte).to_digit(16)? as u16));
        unit.inspect(|_| self.at += 4).ok_or(Broken::Escape)
    }

    /// The next value if it is a whole number that fits. Otherwise the cursor stays put.
    #[inline(always)]
    pub fn integer(&mut self) -> Option<i64> {
        let rest = self.rest();
        let sign = usize::from(rest.first() == Some(&b'-'));
        let (mut size, mut end) = (0i64, sign);
        while let Some(digit @ 0..=9) = rest.get(end).map(|byte| byte.wrapping_sub(b'0')) {
            size = size.wrapping_mul(10).wrapping_add(digit.into());
            end += 1;
        }
        let value = match end - sign {
            0 => return None,
            _ if matches!(rest.get(end), Some(b'.' | b'e' | b'E')) => return None,
            2.. if rest[sign] == b'0' && !self.syntax.leading_zeros => return None,
            19.. => number::parse_i64(&rest[..end])?,
            _ if sign == 1 => -size,
            _ => size,
        };
        self.at += end;
        Some(value)
    }

    #[inline]
    fn digits(&mut self) -> usize {
        let count = self.rest().iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        count
    }

    #[inline]
    pub fn number(&mut self) -> Step<Number<'a>> {
        let start = self.at;
        self.word("-");
        let first = self.byte();
        match self.digits() {
            0 => {
                self.at = start;
                let allowed = self.syntax.non_numbers;
                let special = SPECIALS.iter().find(|(name, _)| allowed && self.word(name));
                return special.map(|(_, value)| Number::Special(*value)).ok_or(Broken::Value);
            }
            2.. if first == b'0' && !self.syntax.leading_zeros => return Err(Broken::LeadingZero),
            _ => {}
        }
        let whole = self.at;
        if self.word(".") && self.digits() == 0 {
            return Err(Broken::Value);
        }
        if self.word("e") || self.word("E") {
            self.at += usize::from(matches!(self.byte(), b'+' | b'-'));
            if self.digits() == 0 {
                return Err(Broken::Value);
            }
        }
        let text = &self.text[start..self.at];
        Ok(if self.at == whole { Number::Integer(text) } else { Number::Fraction(text) })
    }

    /// Steps over the next value, checking it, and returns its text.
    pub fn skip(&mut self, scratch: &mut String) -> Step<&'a str> {
        let first = self.peek();
        let start = self.at;
        match first {
            b'{' | b'[' => {
                let close = first + 2;
                let mut more = self.open(close)?;
                while more {
                    if first == b'{' {
                        self.key(scratch)?;
                    }
                    self.skip(scratch)?;
                    more = self.next(close)?;
                }
            }
            _ if self.is_quote(first) => drop(self.string(scratch)?),
            b't' | b'f' | b'n' if self.word("true") || self.word("false") || self.word("null") => {}
            _ => self.number().map(|_| ())?,
        }
        Ok(&self.text[start..self.at])
    }

    /// Writes the next value again as standard JSON without spaces. With `as_doubles`, fractions
    /// are respelt as `from_json` does it.
    pub fn copy(&mut self, as_doubles: bool, scratch: &mut String, out: &mut String) -> Step {
        match self.peek() {
            first @ (b'{' | b'[') => {
                let close = first + 2;
                out.push(first.into());
                let mut more = self.open(close)?;
                while more {
                    if first == b'{' {
                        write_string(self.key(scratch)?, out);
                        out.push(':');
                    }
                    self.copy(as_doubles, scratch, out)?;
                    more = self.next(close)?;
                    out.push_str(if more { "," } else { "" });
                }
                out.push(close.into());
            }
            first if self.is_quote(first) => write_string(self.string(scratch)?, out),
            b't' | b'f' | b'n' => out.push_str(self.skip(scratch)?),
            _ => match self.number()? {
                Number::Fraction(text) if as_doubles => {
                    super::write::write_double(number::parse_f64(text).ok_or(Broken::Value)?, out);
                }
                Number::Integer(text) | Number::Fraction(text) => out.push_str(text),
                Number::Special(value) => super::write::write_double(value, out),
            },
        }
        Ok(())
    }
}
