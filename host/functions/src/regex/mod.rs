//! Java's regular expressions.

mod translate;

use std::ops::Range;

use arrow::datatypes::DataType;
use fancy_regex::{Captures, Regex, RegexBuilder};
use wasmill_expr::{
    Builder, Expr, Value,
    kernel::{Row, ok},
};
use wasmill_model::{Error, Result, refuse, types};

use self::translate::{LINE_ENDS, translate};
use crate::{
    collections::{maps, shape_rows},
    function::{Function, Type::*, custom},
    limits::{check_bytes, count},
    site::Site,
    strings::Units,
};

/// How often a search with lookaround or backreferences may back up before it is given up.
const BACKTRACK_LIMIT: usize = 10_000_000;

pub(crate) const FUNCTIONS: &[Function] = &[
    custom("rlike regexp regexp_like", &[Str, Str], |s| {
        search(s, DataType::Boolean, |r, pattern| {
            ok(pattern.engine(r.str(0)).is_match(r.str(0)).map_err(gave_up)?)
        })
    }),
    custom("regexp_count", &[Str, Str], |s| {
        search(s, DataType::Int32, |r, pattern| {
            ok(pattern.matches(r.str(0)).try_fold(0, |n, m| m.map(|_| n + 1))?)
        })
    }),
    custom("regexp_substr", &[Str, Str], |s| {
        search(s, DataType::Utf8, |r, pattern| {
            ok(pattern
                .matches(r.str(0))
                .next()
                .transpose()?
                .filter(|at| !at.is_empty())
                .map(|at| &r.str(0)[at]))
        })
    }),
    custom("regexp_instr", &[Str, Str, Optional, Int], |s| {
        search(s, DataType::Int32, |r, pattern| {
            let found = pattern.matches(r.str(0)).next().transpose()?;
            ok(found.map_or(0, |at| r.str(0)[..at.start].encode_utf16().count() + 1))
        })
    }),
    custom("regexp_extract", &[Str, Str, Optional, Int], |s| {
        search(s, DataType::Utf8, |r, pattern| match pattern.captures(r.str(0), 0).next() {
            Some(found) => ok(group(&found?, r.int_or(2, 1))?),
            None => ok(""),
        })
    }),
    custom("regexp_extract_all", &[Str, Str, Optional, Int], |s| {
        list(s, |r, pattern, out| {
            pattern
                .captures(r.str(0), 0)
                .try_for_each(|found| out.push(group(&found?, r.int_or(2, 1))?.into()))
        })
    }),
    custom("regexp_replace", &[Str, Str, Str, Optional, Int], replace),
    custom("split", &[Str, Str, Optional, Int], |s| {
        list(s, |r, pattern, out| pattern.split(r.str(0), r.int_or(2, -1), &mut |part| out.push(part.into())))
    }),
    custom("str_to_map", &[Str, Optional, Str, Str], str_to_map),
];

struct Pattern {
    plain: Regex,
    /// Java's `$` also matches before a final line end. That takes a lookahead, which is slow, so this
    /// spelling is used only for text that has one.
    for_final_line_end: Option<Regex>,
}

fn gave_up(error: fancy_regex::Error) -> Error {
    Error::data(format!("the search was given up ({error}); simplify the regular expression"))
}

impl Pattern {
    fn new(java: &str) -> Result<Self> {
        let compile = |pattern: &str| RegexBuilder::new(pattern).backtrack_limit(BACKTRACK_LIMIT).build();
        let build = || -> Result<Self, Box<dyn std::error::Error>> {
            let (plain, exact) = (translate(java, false)?, translate(java, true)?);
            Ok(Self {
                plain: compile(&plain)?,
                for_final_line_end: (exact != plain).then(|| compile(&exact)).transpose()?,
            })
        };
        build()
            .map_err(|error| Error::invalid(format!("cannot use the regular expression `{java}`: {error}")))
    }

    fn engine(&self, text: &str) -> &Regex {
        self.for_final_line_end.as_ref().filter(|_| text.ends_with(LINE_ENDS)).unwrap_or(&self.plain)
    }

    fn matches<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Result<Range<usize>>> + 'a {
        let find = move |from| {
            Ok(self.engine(text).find_from_pos(text, from).map_err(gave_up)?.map(|m| (m.range(), m.range())))
        };
        successive(text, 0, find)
    }

    fn captures<'t>(&self, text: &'t str, from: usize) -> impl Iterator<Item = Result<Captures<'t, str>>> {
        successive(text, from, move |from| {
            let found = self.engine(text).captures_from_pos(text, from).map_err(gave_up)?;
            Ok(found.and_then(|groups| Some((groups.get(0)?.range(), groups))))
        })
    }

    /// Gives at most `limit` parts if that is positive.
    fn split<'t>(
        &self,
        text: &'t str,
        limit: i64,
        emit: &mut dyn FnMut(&'t str) -> Result<()>,
    ) -> Result<()> {
        // An empty pattern cuts between characters, and so not after the last.
        let is_cut =
            |at: &Range<usize>| at.end > 0 && !(self.plain.as_str().is_empty() && at.start == text.len());
        let cuts = self.matches(text).filter(|at| at.as_ref().map_or(true, is_cut));
        let mut done = 0;
        for at in cuts.take(if limit > 0 { count(limit - 1) } else { usize::MAX }) {
            let at = at?;
            emit(&text[done..at.start])?;
            done = at.end;
        }
        emit(&text[done..])
    }
}

/// Repeats a search as Java does, where an empty match may directly follow another match.
fn successive<T>(
    text: &str,
    mut from: usize,
    find: impl Fn(usize) -> Result<Option<(Range<usize>, T)>>,
) -> impl Iterator<Item = Result<T>> {
    std::iter::from_fn(move || {
        let found = (from <= text.len()).then(|| find(from))?.transpose()?;
        from = match &found {
            Ok((at, _)) if at.is_empty() => at.end + text[at.end..].chars().next().map_or(1, char::len_utf8),
            Ok((at, _)) => at.end,
            Err(_) => usize::MAX,
        };
        Some(found.map(|(_, item)| item))
    })
}

fn search(
    site: Site,
    data_type: DataType,
    each: for<'a> fn(Row<'a>, &Pattern) -> Result<Value<'a>>,
) -> Result<Expr> {
    let pattern = site.prepare(1, Pattern::new)?;
    site.rows(data_type, move |row| each(row, &*pattern.get(row)?))
}

fn list(site: Site, each: fn(Row, &Pattern, &mut Builder) -> Result<()>) -> Result<Expr> {
    let pattern = site.prepare(1, Pattern::new)?;
    site.columns(types::list(DataType::Utf8), move |args| {
        let mut parts = Builder::new(&DataType::Utf8, args.rows);
        let shape = shape_rows(args, args.nulls(), &mut |row| {
            each(row, &*pattern.get(row)?, &mut parts).map(|()| Some(parts.rows()))
        })?;
        shape.list(parts.finish()?)
    })
}

/// A group that took no part in the match is empty.
fn group<'t>(found: &Captures<'t, str>, number: i64) -> Result<&'t str> {
    if !(0..found.len() as i64).contains(&number) {
        refuse!("there is no group {number}; give 0 to {}, or add parentheses", found.len() - 1);
    }
    Ok(found.get(count(number)).map_or("", |group| group.as_str()))
}

fn replace(site: Site) -> Result<Expr> {
    if site.arguments.len() > 3 && matches!(site.constant(3)?, Value::Int(..=0)) {
        refuse!("regexp_replace counts positions from 1");
    }
    let pattern = site.prepare(1, Pattern::new)?;
    site.text(move |row, out| {
        let (text, replacement, mut done) = (row.str(0), row.str(2), 0);
        let start = if row.count() > 3 { Units::of(row, 0).offset(count(row.int(3) - 1)) } else { 0 };
        let (before, text) = text.split_at(start);
        out.push_str(before);
        if start > 0 && text.is_empty() {
            return Ok(());
        }
        for found in pattern.get(row)?.captures(text, 0) {
            let found = found?;
            let at = found.get(0).map_or(done..done, |whole| whole.range());
            out.push_str(&text[done..at.start]);
            expand(replacement, &found, out)?;
            check_bytes(out.len())?;
            done = at.end;
        }
        out.push_str(&text[done..]);
        Ok(())
    })
}

/// Writes a replacement, in which `$1` and `${name}` are groups and a backslash quotes what follows.
fn expand(replacement: &str, found: &Captures<'_, str>, out: &mut String) -> Result<()> {
    let malformed = || Error::data(r"the replacement has a stray `$` or `\`; put `\` in front of it");
    let mut rest = replacement.chars();
    while let Some(next) = rest.next() {
        match (next, rest.as_str().strip_prefix('{').and_then(|named| named.split_once('}'))) {
            ('\\', _) => out.push(rest.next().ok_or_else(malformed)?),
            ('$', Some((name, after))) => {
                out.push_str(found.name(name).map_or("", |group| group.as_str()));
                rest = after.chars();
            }
            ('$', None) => {
                let mut number = rest.next().and_then(|digit| digit.to_digit(10)).ok_or_else(malformed)?;
                // Further digits count for as long as there is such a group.
                while let Some(digit) = rest.clone().next().and_then(|digit| digit.to_digit(10))
                    && ((number * 10 + digit) as usize) < found.len()
                {
                    number = number * 10 + digit;
                    rest.next();
                }
                out.push_str(group(found, number.into())?);
            }
            _ => out.push(next),
        }
    }
    Ok(())
}

fn str_to_map(site: Site) -> Result<Expr> {
    let site = site.or_default(1, Expr::string(",")).or_default(2, Expr::string(":"));
    let (between, within) = (site.prepare(1, Pattern::new)?, site.prepare(2, Pattern::new)?);
    site.columns(types::map(DataType::Utf8, DataType::Utf8), move |args| {
        let mut sides = [(); 2].map(|()| Builder::new(&DataType::Utf8, args.rows));
        let shape = shape_rows(args, args.nulls(), &mut |row| {
            let within = within.get(row)?;
            between.get(row)?.split(row.str(0), -1, &mut |entry| {
                let mut open = sides.iter_mut();
                within
                    .split(entry, 2, &mut |part| open.next().map_or(Ok(()), |side| side.push(part.into())))?;
                open.for_each(Builder::push_null);
                Ok(())
            })?;
            Ok(Some(sides[0].rows()))
        })?;
        let [keys, values] = sides;
        maps::assemble(shape, keys.finish()?, values.finish()?)
    })
}
