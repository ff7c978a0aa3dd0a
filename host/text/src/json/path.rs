//! Looking into JSON text without a schema, for `get_json_object` and its kin.

use super::{
    cursor::{Cursor, Step},
    options::Syntax,
};

const LENIENT: Syntax = Syntax {
    comments: false,
    bare_keys: false,
    single_quotes: true,
    leading_zeros: false,
    non_numbers: false,
    any_escape: false,
    control_characters: true,
};

/// A path such as `$.items[*]['unit price']`.
pub struct Path(Vec<Segment>);

#[derive(PartialEq)]
enum Segment {
    Key(String),
    Index(usize),
    All,
}

/// How a match is written.
#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// A string without its quotes.
    Raw,
    Json,
    /// An array without its brackets.
    Flat,
}

impl Path {
    pub fn parse(text: &str) -> Option<Self> {
        let (mut rest, mut segments) = (text.strip_prefix('$')?, Vec::new());
        while !rest.is_empty() {
            let (inside, is_key);
            ((inside, rest), is_key) = if let Some(quoted) = rest.strip_prefix("['") {
                (quoted.split_once("']")?, true)
            } else if let Some(name) = rest.strip_prefix('.') {
                (name.split_at(name.find(['.', '[']).unwrap_or(name.len())), true)
            } else {
                (rest.strip_prefix('[')?.split_once(']')?, false)
            };
            segments.push(match (inside, is_key) {
                ("" | "*", true) => return None,
                (_, true) => Segment::Key(inside.into()),
                ("*", false) => Segment::All,
                _ => Segment::Index(inside.parse().ok()?),
            });
        }
        Some(Self(segments))
    }

    /// Replaces `out` with what the path matches. False if that is nothing, or the text is not JSON.
    pub fn extract(&self, text: &str, out: &mut String) -> bool {
        out.clear();
        let mut walk = Walk { cursor: Cursor::new(text, LENIENT), scratch: String::new(), out };
        walk.value(&self.0, Style::Raw) == Ok(true)
    }
}

struct Walk<'a> {
    cursor: Cursor<'a>,
    scratch: String,
    out: &'a mut String,
}

impl Walk<'_> {
    fn separate(&mut self) {
        if !self.out.is_empty() && !self.out.ends_with('[') {
            self.out.push(',');
        }
    }

    fn skip(&mut self) -> Step<bool> {
        self.cursor.skip(&mut self.scratch).map(|_| false)
    }

    /// Steps over the next value, writes its matches, and says whether there were any.
    fn value(&mut self, path: &[Segment], style: Style) -> Step<bool> {
        match (self.cursor.peek(), path) {
            (first, []) if style == Style::Raw && self.cursor.is_quote(first) => {
                self.out.push_str(self.cursor.string(&mut self.scratch)?);
                Ok(true)
            }
            (b'[', []) if style == Style::Flat => Ok(self.elements(path, style, None)? > 0),
            (_, []) => {
                self.separate();
                self.cursor.copy(true, &mut self.scratch, self.out).map(|()| true)
            }
            (b'{', [Segment::Key(name), rest @ ..]) => {
                let (mut more, mut found) = (self.cursor.open(b'}')?, false);
                while more {
                    let is_wanted = self.cursor.key(&mut self.scratch)? == name && !found;
                    found |= if is_wanted && self.cursor.peek() != b'n' {
                        self.value(rest, style)?
                    } else {
                        self.skip()?
                    };
                    more = self.cursor.next(b'}')?;
                }
                Ok(found)
            }
            (b'[', [Segment::All, Segment::All, rest @ ..]) => self.all(rest, Style::Flat, false),
            (b'[', [Segment::All, rest @ ..]) => {
                self.all(rest, if style == Style::Raw { Style::Json } else { style }, style != Style::Json)
            }
            (b'[', [Segment::Index(index), rest @ ..]) => {
                let style = if rest.first() == Some(&Segment::All) { Style::Json } else { style };
                Ok(self.elements(rest, style, Some(*index))? > 0)
            }
            _ => self.skip(),
        }
    }

    /// Walks an array's elements, or only one, and counts those with a match.
    fn elements(&mut self, path: &[Segment], style: Style, only: Option<usize>) -> Step<usize> {
        let (mut more, mut index, mut matches) = (self.cursor.open(b']')?, 0, 0);
        while more {
            let found =
                if only.is_none_or(|only| only == index) { self.value(path, style)? } else { self.skip()? };
            (more, index, matches) = (self.cursor.next(b']')?, index + 1, matches + usize::from(found));
        }
        Ok(matches)
    }

    /// Writes the elements' matches as an array. With `unwrap`, one match stands alone and none is nothing.
    fn all(&mut self, path: &[Segment], style: Style, unwrap: bool) -> Step<bool> {
        let start = self.out.len();
        self.separate();
        let bracket = self.out.len();
        self.out.push('[');
        let matches = self.elements(path, style, None)?;
        match matches {
            0 if unwrap => self.out.truncate(start),
            1 if unwrap => drop(self.out.remove(bracket)),
            _ => self.out.push(']'),
        }
        Ok(matches > 0)
    }
}

/// Gives each key of an object with its value: a string's text, other JSON without spaces, or `None`
/// for null. False if the text is not an object, perhaps after some keys have been given.
pub fn members(text: &str, each: &mut dyn FnMut(&str, Option<&str>)) -> bool {
    let mut walk = || -> Step<bool> {
        let (mut key, mut value) = (String::new(), String::new());
        let mut walk = Walk { cursor: Cursor::new(text, LENIENT), scratch: String::new(), out: &mut value };
        let is_object = walk.cursor.peek() == b'{';
        let mut more = is_object && walk.cursor.open(b'}')?;
        while more {
            let (key, is_null) = (walk.cursor.key(&mut key)?, walk.cursor.peek() == b'n');
            walk.out.clear();
            walk.value(&[], Style::Raw)?;
            each(key, (!is_null).then_some(walk.out));
            more = walk.cursor.next(b'}')?;
        }
        Ok(is_object)
    };
    walk() == Ok(true)
}

/// `None` if the text is not an array.
pub fn array_length(text: &str) -> Option<usize> {
    let (mut cursor, mut scratch, mut length) = (Cursor::new(text, LENIENT), String::new(), 0);
    let mut more = (cursor.peek() == b'[').then(|| cursor.open(b']'))?.ok()?;
    while more {
        cursor.skip(&mut scratch).ok()?;
        (more, length) = (cursor.next(b']').ok()?, length + 1);
    }
    Some(length)
}
