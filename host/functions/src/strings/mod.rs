//! Cutting, joining and recasing strings. Positions count characters, or a binary's bytes, from 1.

pub(crate) mod format;
pub(crate) mod number_format;
pub(crate) mod search;

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, StringArray},
    buffer::{Buffer, OffsetBuffer},
    datatypes::DataType,
};
use wasmill_expr::{
    Expr, Value,
    kernel::{Args, Row, ok},
    nested,
};
use wasmill_model::{Error, Result, types};

use crate::{
    collections::{arrays, rearrange},
    function::{Function, Type::*, custom, rows, text},
    limits::{check_bytes, count},
    site::Site,
};

pub(crate) const FUNCTIONS: &[Function] = &[
    rows("length len char_length character_length", &[Text], Int, |r| ok(Units::of(r, 0).len())),
    rows("octet_length", &[Text], Int, |r| ok(r.bytes(0).len())),
    rows("bit_length", &[Text], Int, |r| ok(r.bytes(0).len() * 8)),
    custom("upper ucase", &[Str], |s| s.columns(DataType::Utf8, |args| recase(args, true))),
    custom("lower lcase", &[Str], |s| s.columns(DataType::Utf8, |args| recase(args, false))),
    text("initcap", &[Str], initcap),
    custom("concat", &[Optional, Any, More], concat),
    custom("concat_ws", &[Str, Optional, Any, More], concat_ws),
    custom("substring substr", &[Text, Int, Optional, Int], |s| {
        alike(s, |r| ok(Units::of(r, 0).substring(r.int(1), r.int_or(2, i32::MAX.into()))))
    }),
    custom("left", &[Text, Int], |s| alike(s, |r| ok(Units::of(r, 0).substring(1, r.int(1))))),
    rows("right", &[Str, Int], Str, |r| ok(Units::of(r, 0).substring(-r.int(1), r.int(1)))),
    custom("overlay", &[Text, Text, Int, Optional, Int], |s| alike(s, overlay)),
    rows("trim", &[Str, Optional, Str], Str, |r| ok(r.str(r.count() - 1).trim_matches(leading_set(r)))),
    rows("ltrim", &[Str, Optional, Str], Str, |r| {
        ok(r.str(r.count() - 1).trim_start_matches(leading_set(r)))
    }),
    rows("rtrim", &[Str, Optional, Str], Str, |r| ok(r.str(r.count() - 1).trim_end_matches(leading_set(r)))),
    rows("btrim", &[Str, Optional, Str], Str, |r| {
        ok(r.str(0).trim_matches(|c| r.str_or(1, " ").contains(c)))
    }),
    custom("lpad", &[Text, Int, Optional, Text], |s| pad(s, true)),
    custom("rpad", &[Text, Int, Optional, Text], |s| pad(s, false)),
    rows("repeat", &[Str, Int], Str, |r| repeat(r.str(0), r.int(1))),
    rows("space", &[Int], Str, |r| repeat(" ", r.int(0))),
    custom("reverse", &[Any], |s| match s.data_type(0) {
        list @ DataType::List(_) => s.columns(list, |args| rearrange(args, &mut |_, items| items.reverse())),
        DataType::Binary => {
            s.rows(DataType::Binary, |r| ok(r.bytes(0).iter().rev().copied().collect::<Vec<_>>()))
        }
        _ => s.coerce(0, Str)?.text(|r, out| put(out, r.str(0).chars().rev())),
    }),
    text("replace", &[Str, Str, Optional, Str], replace),
    text("translate", &[Str, Str, Str], |r, out| {
        let swap =
            |c| r.str(1).chars().position(|from| from == c).map_or(Some(c), |i| r.str(2).chars().nth(i));
        put(out, r.str(0).chars().filter_map(swap))
    }),
    rows("ascii", &[Str], Int, |r| ok(r.str(0).chars().next().map_or(0, u32::from))),
    text("chr char", &[Long], |r, out| put(out, (r.int(0) >= 0).then(|| char::from(r.int(0) as u8)))),
    custom("elt", &[Int, Text, More], elt),
    custom("mask", &[Str, Optional, Str, Str, Str, Str], mask),
    text("quote", &[Str], |r, out| put(out, ["'", &r.str(0).replace('\'', "\\'"), "'"])),
];

/// Appends, as the whole of a function's work.
pub(crate) fn put<T>(out: &mut String, parts: impl IntoIterator<Item = T>) -> Result<()>
where
    String: Extend<T>,
{
    out.extend(parts);
    Ok(())
}

/// A string's characters or a binary's bytes.
#[derive(Clone, Copy)]
pub(crate) struct Units<'a> {
    bytes: &'a [u8],
    are_bytes: bool,
}

impl<'a> Units<'a> {
    pub fn of(row: Row<'a>, argument: usize) -> Self {
        let bytes = row.bytes(argument);
        Self { bytes, are_bytes: *row.data_type(argument) == DataType::Binary || bytes.is_ascii() }
    }

    fn starts(self) -> impl Iterator<Item = usize> + 'a {
        (0..self.bytes.len()).filter(move |i| self.bytes[*i] & 0xc0 != 0x80)
    }

    fn len(self) -> usize {
        if self.are_bytes { self.bytes.len() } else { self.starts().count() }
    }

    /// The bytes that this many units take up, or all of them.
    pub fn offset(self, units: usize) -> usize {
        if self.are_bytes {
            units.min(self.bytes.len())
        } else {
            self.starts().nth(units).unwrap_or(self.bytes.len())
        }
    }

    /// A negative position counts from the end.
    fn substring(self, position: i64, length: i64) -> &'a [u8] {
        let start = if position < 0 { self.len() as i64 + position } else { (position - 1).max(0) };
        let (from, to) = (self.offset(count(start)), self.offset(count(start + length)));
        &self.bytes[from..to.max(from)]
    }
}

/// Makes the strings and binaries among the arguments all binaries or else all strings, and gives which.
fn one_text_type(mut site: Site) -> Result<(Site, DataType)> {
    if !site.arguments.is_empty() && site.arguments.iter().all(|a| *a.data_type() != DataType::Utf8) {
        return Ok((site, DataType::Binary));
    }
    for argument in 0..site.arguments.len() {
        if site.data_type(argument) == DataType::Binary {
            site = site.coerce(argument, Str)?;
        }
    }
    Ok((site, DataType::Utf8))
}

/// Finishes a function that gives a binary for binaries and a string for strings.
fn alike(site: Site, each: fn(Row) -> Result<Value>) -> Result<Expr> {
    let (site, data_type) = one_text_type(site)?;
    site.rows(data_type, each)
}

/// ASCII keeps its length, so a column of it is converted as one buffer.
fn recase(args: &Args, upper: bool) -> Result<ArrayRef> {
    let texts = args.columns[0].as_string::<i32>();
    let (first, last) = (texts.value_offsets()[0], texts.value_offsets()[texts.len()]);
    let bytes = &texts.value_data()[first as usize..last as usize];
    if !bytes.is_ascii() {
        return args.map(&mut |r| ok(if upper { r.str(0).to_uppercase() } else { r.str(0).to_lowercase() }));
    }
    let recased = if upper { bytes.to_ascii_uppercase() } else { bytes.to_ascii_lowercase() };
    let offsets = match first {
        0 => texts.offsets().clone(),
        _ => OffsetBuffer::new(texts.value_offsets().iter().map(|offset| offset - first).collect()),
    };
    Ok(Arc::new(StringArray::try_new(offsets, Buffer::from_vec(recased), texts.nulls().cloned())?))
}

fn initcap(row: Row, out: &mut String) -> Result<()> {
    for word in row.str(0).to_lowercase().split_inclusive(' ') {
        let mut rest = word.chars();
        // A letter such as ß has two capitals, of which only the first stays one.
        let mut capitals = rest.next().into_iter().flat_map(char::to_uppercase);
        // A digraph such as Ǆ is followed by its title form.
        let title = |c: char| char::from_u32(u32::from(c) + u32::from("ǄǇǊǱ".contains(c)));
        out.extend(capitals.next().and_then(title));
        out.extend(capitals.flat_map(char::to_lowercase).chain(rest));
    }
    Ok(())
}

fn concat(mut site: Site) -> Result<Expr> {
    if site.arguments.iter().any(|argument| nested::element_type(argument.data_type()).is_some()) {
        return arrays::concat(site.unify()?);
    }
    for argument in 0..site.arguments.len() {
        site = site.coerce(argument, Text)?;
    }
    let (site, data_type) = one_text_type(site)?;
    site.columns(data_type, |args| {
        let mut joined = Vec::new();
        args.build(args.nulls(), |row, out| {
            joined.clear();
            (0..row.count()).for_each(|argument| joined.extend_from_slice(row.bytes(argument)));
            out.push(joined[..].into())
        })
    })
}

/// Leaves out NULLs, and joins the elements of arrays too.
fn concat_ws(mut site: Site) -> Result<Expr> {
    for argument in 1..site.arguments.len() {
        site = match site.data_type(argument) {
            DataType::List(_) => site.cast(argument, &types::list(DataType::Utf8))?,
            _ => site.coerce(argument, Str)?,
        };
    }
    site.columns(DataType::Utf8, |args| {
        let mut joined = String::new();
        args.build(None, |row, out| {
            if row.is_null(0) {
                return out.push(Value::Null);
            }
            joined.clear();
            let mut separator = "";
            for column in row.readers[1..].iter().filter(|column| !column.is_null(row.index)) {
                let (source, items) = match column.children.first() {
                    Some(elements) => (elements, column.items(row.index)),
                    None => (column, row.index..row.index + 1),
                };
                for item in items.filter(|item| !source.is_null(*item)) {
                    joined.extend([std::mem::replace(&mut separator, row.str(0)), source.str(item)]);
                    check_bytes(joined.len())?;
                }
            }
            out.push(joined.as_str().into())
        })
    })
}

fn overlay(row: Row) -> Result<Value> {
    let (input, position) = (Units::of(row, 0), row.int(2));
    let length =
        Some(row.int_or(3, -1)).filter(|length| *length >= 0).unwrap_or(Units::of(row, 1).len() as i64);
    ok([input.substring(1, position - 1), row.bytes(1), input.substring(position + length, i32::MAX.into())]
        .concat())
}

/// The characters to trim, which come first if they are given.
fn leading_set(row: Row<'_>) -> impl Fn(char) -> bool {
    move |c| if row.count() == 1 { c == ' ' } else { row.str(0).contains(c) }
}

fn pad(site: Site, in_front: bool) -> Result<Expr> {
    let filler =
        Expr::typed(if site.data_type(0) == DataType::Binary { "\0" } else { " " }, &site.data_type(0))?;
    let (site, data_type) = one_text_type(site.or_default(2, filler))?;
    site.rows(data_type, move |r| {
        let (input, wanted, filler) = (Units::of(r, 0), count(r.int(1)), Units::of(r, 2));
        let missing = wanted.saturating_sub(input.len());
        if missing == 0 || filler.bytes.is_empty() {
            return ok(input.substring(1, r.int(1)));
        }
        let size = missing / filler.len() * filler.bytes.len() + filler.offset(missing % filler.len());
        check_bytes(size)?;
        let padding = filler.bytes.iter().cycle().take(size);
        let padded: Vec<u8> = match in_front {
            true => padding.chain(input.bytes).copied().collect(),
            false => input.bytes.iter().chain(padding).copied().collect(),
        };
        ok(padded)
    })
}

fn repeat(text: &str, times: i64) -> Result<Value<'static>> {
    check_bytes(text.len() * count(times))?;
    ok(text.repeat(count(times)))
}

fn replace(row: Row, out: &mut String) -> Result<()> {
    if row.str(1).is_empty() {
        return put(out, [row.str(0)]);
    }
    for (position, part) in row.str(0).split(row.str(1)).enumerate() {
        out.extend([if position == 0 { "" } else { row.str_or(2, "") }, part]);
        check_bytes(out.len())?;
    }
    Ok(())
}

fn elt(site: Site) -> Result<Expr> {
    let (site, data_type) = one_text_type(site)?;
    site.columns(data_type, |args| {
        args.map_all(&mut |r| match count(r.int(0)) {
            _ if r.is_null(0) => Ok(Value::Null),
            chosen if (1..r.count()).contains(&chosen) => ok((!r.is_null(chosen)).then(|| r.bytes(chosen))),
            _ => Err(Error::data(format!(
                "the index {} is out of bounds; give 1 to {}",
                r.int(0),
                r.count() - 1
            ))),
        })
    })
}

/// The arguments replace capitals, small letters, digits and the rest. NULL keeps that kind.
fn mask(mut site: Site) -> Result<Expr> {
    let mut masks = [Some('X'), Some('x'), Some('n'), None];
    for argument in 1..site.arguments.len() {
        let not_one =
            |_| Error::invalid(format!("argument {} of mask must be one character or NULL", argument + 1));
        masks[argument - 1] = match site.constant(argument)? {
            Value::Str(text) => Some(text.parse().map_err(not_one)?),
            _ => None,
        };
    }
    site.arguments.truncate(1);
    site.arguments.push(Expr::string(&format!("{masks:?}")));
    site.text(move |r, out| {
        let kind = |c: char| {
            [c.is_uppercase(), c.is_lowercase(), c.is_numeric()].iter().position(|is| *is).unwrap_or(3)
        };
        put(out, r.str(0).chars().map(|c| masks[kind(c)].unwrap_or(c)))
    })
}
