//! Java's date and time patterns, with the letters that Spark allows and English names.

mod format;
mod parse;

use wasmill_model::{Error, Result};

const MONTHS: &[&str] = &[
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const WEEKDAYS: &[&str] = &["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
const MAX_OPTIONAL_DEPTH: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub struct Pattern {
    text: String,
    items: Vec<Item>,
}

#[derive(Clone, Debug, PartialEq)]
enum Item {
    Literal(String),
    /// A letter, and how often it is repeated.
    Field(u8, usize),
    /// A section in square brackets.
    Optional(Vec<Item>),
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self> {
        let items = items(&mut { text }, 0)
            .map_err(|fault| Error::invalid(format!("the date pattern `{text}` is not valid: {fault}")))?;
        Ok(Self { text: text.into(), items })
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }
}

fn items(rest: &mut &str, depth: usize) -> Result<Vec<Item>, String> {
    let mut found = Vec::new();
    while let Some(first) = rest.chars().next() {
        let count =
            if first.is_ascii_alphabetic() { rest.len() - rest.trim_start_matches(first).len() } else { 1 };
        *rest = &rest[count * first.len_utf8()..];
        found.push(match first {
            'a'..='z' | 'A'..='Z' => field(first, count)?,
            '\'' => Item::Literal(quoted(rest)?),
            '[' if depth == MAX_OPTIONAL_DEPTH => return Err("its brackets are nested too deep".into()),
            '[' => Item::Optional(items(rest, depth + 1)?),
            ']' if depth > 0 => break,
            ']' | '{' | '}' | '#' => return Err(format!("`{first}` is reserved; put it in single quotes")),
            other => Item::Literal(other.into()),
        });
    }
    Ok(found)
}

/// The text up to the closing quote. Two quotes stand for one, inside or outside of quoted text.
fn quoted(rest: &mut &str) -> Result<String, String> {
    let mut text = String::new();
    loop {
        let (part, after) = rest.split_once('\'').ok_or("a quote is never closed")?;
        text += part;
        *rest = after;
        let Some(after) = after.strip_prefix('\'') else {
            return Ok(if text.is_empty() { "'".into() } else { text });
        };
        text.push('\'');
        *rest = after;
    }
}

fn field(letter: char, count: usize) -> Result<Item, String> {
    let counts: &[usize] = match letter {
        'a' | 'F' => &[1],
        'd' | 'h' | 'H' | 'k' | 'K' | 'm' | 's' => &[1, 2],
        'D' | 'z' => &[1, 2, 3],
        'G' | 'M' | 'L' | 'Q' | 'q' | 'E' => &[1, 2, 3, 4],
        'X' | 'x' | 'Z' => &[1, 2, 3, 4, 5],
        'y' => &[1, 2, 3, 4, 5, 6],
        'S' => &[1, 2, 3, 4, 5, 6, 7, 8, 9],
        'V' => &[2],
        'O' => &[1, 4],
        'Y' | 'W' | 'w' | 'u' | 'e' | 'c' => {
            return Err(format!("`{letter}` is week-based; use `y` for the year, or extract() for weeks"));
        }
        _ => return Err(format!("`{letter}` is not a pattern letter; put plain text in single quotes")),
    };
    match counts.contains(&count) {
        true => Ok(Item::Field(letter as u8, count)),
        false => Err(format!("`{letter}` is repeated {count} times, and the counts allowed are {counts:?}")),
    }
}
