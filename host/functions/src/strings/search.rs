//! Finding one string in another, and judging how alike two are.

use arrow::datatypes::DataType;
use wasmill_expr::{
    Expr, Value,
    kernel::{Row, ok},
    ops,
};
use wasmill_model::{Error, Result, refuse};

use super::{Units, put};
use crate::{
    function::{Function, Type::*, custom, rows, text},
    limits::count,
    site::Site,
};

/// The most pairs of characters that a measure of likeness may compare.
const MAX_EDIT_CELLS: usize = 1_000_000_000;

pub(crate) const FUNCTIONS: &[Function] = &[
    rows("startswith", &[Text, Text], Bool, |r| ok(r.bytes(0).starts_with(r.bytes(1)))),
    rows("endswith", &[Text, Text], Bool, |r| ok(r.bytes(0).ends_with(r.bytes(1)))),
    rows("contains", &[Text, Text], Bool, |r| ok(memchr::memmem::find(r.bytes(0), r.bytes(1)).is_some())),
    custom("like", &[Str, Str], |s| like(s, false)),
    custom("ilike", &[Str, Str], |s| like(s, true)),
    rows("instr", &[Str, Str, Optional, Int, Int], Int, instr),
    custom("locate position", &[Str, Str, Optional, Int], |s| {
        s.or_default(2, Expr::int(1)).columns(DataType::Int32, |args| {
            args.map_all(&mut |r| match r.int(2) {
                _ if r.is_null(2) => ok(0),
                _ if r.is_null(0) || r.is_null(1) => Ok(Value::Null),
                ..=0 => ok(0),
                start => ok(position(r.str(1), r.str(0), Units::of(r, 1).offset(count(start - 1)))),
            })
        })
    }),
    rows("find_in_set", &[Str, Str], Int, |r| {
        ok(r.str(1).split(',').position(|item| item == r.str(0)).map_or(0, |i| i + 1))
    }),
    rows("split_part", &[Str, Str, Int], Str, split_part),
    rows("substring_index", &[Str, Str, Int], Str, |r| ok(substring_index(r.str(0), r.str(1), r.int(2)))),
    rows("levenshtein", &[Str, Str, Optional, Int], Int, |r| {
        let distance = comparable(r).map(|(a, b)| strsim::levenshtein(a, b))? as i64;
        ok(if distance <= r.int_or(2, i64::MAX) { distance } else { -1 })
    }),
    rows("jaro_winkler_similarity", &[Str, Str], Double, |r| {
        let (a, b) = comparable(r)?;
        let (jaro, shared) =
            (jaro(a, b), a.chars().zip(b.chars()).take(4).take_while(|(a, b)| a == b).count());
        ok(jaro + 0.1 * shared as f64 * (1.0 - jaro))
    }),
    text("soundex", &[Str], soundex),
    rows("luhn_check", &[Str], Bool, |r| {
        let digits = r.bytes(0);
        let worth = |(i, digit): (usize, &u8)| usize::from(digit - b'0') << (i % 2);
        let total = || digits.iter().rev().enumerate().map(worth).map(|n| n / 10 + n % 10).sum::<usize>();
        ok(!digits.is_empty() && digits.iter().all(u8::is_ascii_digit) && total() % 10 == 0)
    }),
];

fn like(site: Site, ignore_case: bool) -> Result<Expr> {
    ops::like(site.argument(0), site.argument(1), None, ignore_case, site.zone)
}

/// The character position of the first match at or after a byte, or 0.
fn position(text: &str, wanted: &str, from: usize) -> usize {
    let found = if wanted.is_empty() { Some(0) } else { text[from..].find(wanted).map(|at| from + at) };
    found.map_or(0, |at| text[..at].chars().count() + 1)
}

/// A negative start searches backwards from there. Matches may overlap.
fn instr(row: Row) -> Result<Value> {
    let (text, wanted, start, skipped) = (row.str(0), row.str(1), row.int_or(2, 1), row.int_or(3, 1) - 1);
    if skipped < 0 {
        return Err(Error::data("occurrences count from 1"));
    } else if row.count() == 2 || wanted.is_empty() {
        return ok(if start == 0 { 0 } else { position(text, wanted, 0) });
    }
    let starts = text.char_indices().map(|(at, _)| at);
    let is_match = |at: &usize| text[*at..].starts_with(wanted);
    let found = match start {
        0 => None,
        1.. => starts.skip(count(start - 1)).filter(is_match).nth(count(skipped)),
        _ => starts.rev().skip(count(-start - 1)).filter(is_match).nth(count(skipped)),
    };
    ok(found.map_or(0, |at| text[..at].chars().count() + 1))
}

fn split_part(row: Row) -> Result<Value> {
    let (text, separator, number) = (row.str(0), row.str(1), row.int(2));
    ok(match number {
        0 => return Err(Error::data("there is no part 0; parts count from 1, or from -1 at the end")),
        _ if separator.is_empty() => Some(text).filter(|_| number.abs() == 1),
        1.. => text.split(separator).nth(count(number - 1)),
        _ => text
            .split(separator)
            .count()
            .checked_sub(count(-number))
            .and_then(|n| text.split(separator).nth(n)),
    }
    .unwrap_or_default())
}

/// Matches may overlap, as in Spark.
fn substring_index<'a>(text: &'a str, separator: &str, times: i64) -> &'a str {
    let mut found = (0..text.len()).filter(|at| text.as_bytes()[*at..].starts_with(separator.as_bytes()));
    match times {
        _ if times == 0 || separator.is_empty() => "",
        1.. => found.nth(count(times - 1)).map_or(text, |at| &text[..at]),
        _ => found.nth_back(count(-times - 1)).map_or(text, |at| &text[at + separator.len()..]),
    }
}

/// Two strings that are short enough to compare each character of one with each of the other.
fn comparable(row: Row<'_>) -> Result<(&str, &str)> {
    let (a, b) = (row.str(0), row.str(1));
    if a.len().saturating_mul(b.len()) > MAX_EDIT_CELLS {
        refuse!("the product of the two lengths passes the limit of {MAX_EDIT_CELLS}; shorten the strings");
    }
    Ok((a, b))
}

/// Unlike `strsim`, Spark does not round half the number of misplaced characters.
fn jaro(a: &str, b: &str) -> f64 {
    let (a, b): (Vec<_>, Vec<_>) = (a.chars().collect(), b.chars().collect());
    let (reach, mut taken, mut shared) =
        ((a.len().max(b.len()) / 2).saturating_sub(1), vec![false; b.len()], Vec::new());
    for (i, c) in a.iter().enumerate() {
        if let Some(j) =
            (i.saturating_sub(reach)..b.len().min(i + reach + 1)).find(|j| !taken[*j] && b[*j] == *c)
        {
            taken[j] = true;
            shared.push(*c);
        }
    }
    let misplaced = (0..b.len()).filter(|j| taken[*j]).zip(&shared).filter(|(j, c)| b[*j] != **c).count();
    match shared.len() as f64 {
        0.0 => f64::from(a == b),
        count => {
            (count / a.len() as f64 + count / b.len() as f64 + (count - misplaced as f64 / 2.0) / count) / 3.0
        }
    }
}

/// Text that does not start with a letter is left as it is.
fn soundex(row: Row, out: &mut String) -> Result<()> {
    // 0 parts two equal codes, and 7 (H and W) does not.
    let code = |letter: u8| match letter.to_ascii_uppercase() {
        upper @ b'A'..=b'Z' => b"01230127022455012623017202"[usize::from(upper - b'A')],
        _ => b'0',
    };
    let Some((first, rest)) = row.bytes(0).split_first().filter(|(first, _)| first.is_ascii_alphabetic())
    else {
        return put(out, [row.str(0)]);
    };
    let mut last = code(*first);
    let codes = rest.iter().map(|letter| code(*letter)).filter(|code| *code != b'7');
    let kept = codes.filter(|code| std::mem::replace(&mut last, *code) != *code && *code != b'0');
    put(out, [first.to_ascii_uppercase()].into_iter().chain(kept).chain(*b"000").take(4).map(char::from))
}
