//! `format_string`, which is Java's `String.format`, and `format_number`, which is its `DecimalFormat`.

use std::sync::LazyLock;

use arrow::datatypes::DataType;
use regex::Regex;
use wasmill_expr::{Expr, Reader, Value, decimal, kernel::ok};
use wasmill_model::{Error, Result, Zone, refuse, types::type_name};
use wasmill_text::display::Formatter;

use crate::{
    function::{Function, Type::*, custom},
    limits::{check_bytes, count},
    maths::rounding::{Rounding, printed_digits},
    site::Site,
};

/// A double has no more decimal places than this.
const MOST_PLACES: usize = 340;

pub(crate) const FUNCTIONS: &[Function] = &[
    custom("format_string printf", &[Str, Optional, Any, More], format_string),
    custom("format_number", &[Number, Any], format_number),
];

enum Piece {
    Text(String),
    Field(Field),
}

struct Field {
    argument: usize,
    flags: String,
    width: usize,
    precision: Option<usize>,
    conversion: char,
}

fn parse(template: &str) -> Result<Vec<Piece>> {
    static FIELD: LazyLock<Result<Regex, regex::Error>> =
        LazyLock::new(|| Regex::new(r"%(?:([0-9]+)\$)?([-#+ 0,(<]*)([0-9]+)?(?:\.([0-9]+))?((?s).?)"));
    let (mut pieces, mut done, mut next, mut last) = (Vec::new(), 0, 0, 0);
    for found in FIELD.as_ref().map_err(Error::bug)?.captures_iter(template) {
        let number = |group| found.get(group).map(|digits| digits.as_str().parse().unwrap_or(usize::MAX));
        pieces.push(Piece::Text(template[done..found.get_match().start()].into()));
        done = found.get_match().end();
        let (flags, width, precision) = (found[2].to_owned(), number(3).unwrap_or(0), number(4));
        check_bytes(width.max(precision.unwrap_or(0)))?;
        pieces.push(match found[5].chars().next() {
            Some('%') => Piece::Text("%".into()),
            Some('n') => Piece::Text("\n".into()),
            Some(conversion) if "sSbBcCdoxXfeE".contains(conversion) && number(1) != Some(0) => {
                if !flags.contains('<') {
                    next += usize::from(number(1).is_none());
                    last = number(1).unwrap_or(next);
                }
                Piece::Field(Field { argument: last, flags, width, precision, conversion })
            }
            _ => refuse!("`{}` is not supported; use %s, %b, %c, %d, %o, %x, %f, %e, %n or %%", &found[0]),
        });
    }
    pieces.push(Piece::Text(template[done..].into()));
    Ok(pieces)
}

fn format_string(site: Site) -> Result<Expr> {
    if let Some(other) =
        site.arguments.iter().map(Expr::data_type).find(|t| t.is_nested() || **t == DataType::Binary)
    {
        refuse!("{} cannot write {}; CAST it to STRING", site.name, type_name(other));
    }
    let template = site.prepare(0, parse)?;
    site.columns(DataType::Utf8, move |args| {
        args.map_all(&mut |row| {
            if row.is_null(0) {
                return Ok(Value::Null);
            }
            let mut out = String::new();
            for piece in template.get(row)?.iter() {
                match piece {
                    Piece::Text(text) => out += text,
                    Piece::Field(field) => match row.readers[1..].get(field.argument.wrapping_sub(1)) {
                        Some(column) => out += &field.format(column, row.index)?,
                        None => refuse!("the format has more fields than there are values"),
                    },
                }
                check_bytes(out.len())?;
            }
            ok(out)
        })
    })
}

impl Field {
    fn has(&self, flag: char) -> bool {
        self.flags.contains(flag)
    }

    fn format(&self, column: &Reader, row: usize) -> Result<String> {
        let data_type = column.array.data_type();
        let cut = |text: &str| text.chars().take(self.precision.unwrap_or(usize::MAX)).collect();
        let text = match (self.conversion.to_ascii_lowercase(), column.value(row).unwrap_or(Value::Null)) {
            ('b', value) => {
                cut(if matches!(value, Value::Null | Value::Bool(false)) { "false" } else { "true" })
            }
            (_, Value::Null) => cut("null"),
            // Spark hands Java the number that a date or a time is stored as.
            ('s', Value::Int(number)) => cut(&number.to_string()),
            ('s', _) => cut(&Formatter::new(column.array, Zone::UTC).text(column.position(row))),
            ('c', Value::Int(code)) => char::from_u32(code as u32).into_iter().collect(),
            ('d', Value::Int(number)) => self.signed(number < 0, number.unsigned_abs().to_string()),
            (radix @ ('x' | 'o'), Value::Int(number)) => {
                let bits = number as u64 & u64::MAX >> (64 - 8 * data_type.primitive_width().unwrap_or(8));
                let (prefix, digits) =
                    if radix == 'x' { ("0x", format!("{bits:x}")) } else { ("0", format!("{bits:o}")) };
                self.zero_filled(if self.has('#') { prefix } else { "" }, &digits, "")
            }
            ('f' | 'e', Value::Float(number)) if !number.is_finite() => {
                Formatter::new(column.array, Zone::UTC).text(column.position(row))
            }
            ('f' | 'e', Value::Float(number)) => self.signed(
                number.is_sign_negative(),
                self.fraction(printed_digits(number.abs(), &mut String::new())),
            ),
            ('f' | 'e', Value::Decimal(number)) => {
                self.signed(number < 0, self.fraction((number.abs(), column.scale().into())))
            }
            _ => refuse!("%{} cannot write {}; CAST it or use %s", self.conversion, type_name(data_type)),
        };
        let text = if self.conversion.is_uppercase() { text.to_uppercase() } else { text };
        let padding = " ".repeat(self.width.saturating_sub(text.encode_utf16().count()));
        Ok(if self.has('-') { text + &padding } else { padding + &text })
    }

    fn fraction(&self, (digits, scale): (i128, i32)) -> String {
        let places = self.precision.unwrap_or(6);
        if self.conversion == 'f' {
            return fixed(digits, scale, places, Rounding::HalfUp);
        }
        let exponent = digits.checked_ilog10().map_or(0, |size| size as i32 - scale);
        let mantissa = |exponent: i32| fixed(digits, scale + exponent, places, Rounding::HalfUp);
        let exponent = exponent + i32::from(mantissa(exponent).starts_with("10"));
        format!("{}e{exponent:+03}", mantissa(exponent))
    }

    fn signed(&self, is_negative: bool, digits: String) -> String {
        let (before, after) = match is_negative {
            true if self.has('(') => ("(", ")"),
            true => ("-", ""),
            false => (["+", " "].into_iter().find(|sign| self.flags.contains(sign)).unwrap_or(""), ""),
        };
        self.zero_filled(before, &grouped(&digits, if self.has(',') { 3 } else { 0 }), after)
    }

    fn zero_filled(&self, before: &str, digits: &str, after: &str) -> String {
        let zeros = if self.has('0') {
            self.width.saturating_sub(before.len() + digits.len() + after.len())
        } else {
            0
        };
        [before, &"0".repeat(zeros), digits, after].concat()
    }
}

/// A number that is not negative, with exactly `places` decimal places.
fn fixed(digits: i128, scale: i32, places: usize, rounding: Rounding) -> String {
    let extra = scale - places as i32;
    let text = rounding.drop_digits(digits, extra).to_string() + &"0".repeat(count((-extra).into()));
    let text = text.trim_start_matches('0');
    let mut text = "0".repeat((places + 1).saturating_sub(text.len())) + text;
    if places > 0 {
        text.insert(text.len() - places, '.');
    }
    text
}

/// Puts commas between groups of the leading digits. A size of 0 puts none.
fn grouped(number: &str, size: usize) -> String {
    let whole = number.find(|c: char| !c.is_ascii_digit()).unwrap_or(number.len());
    let comma =
        |at: usize| (size > 0 && at > 0 && at < whole && (whole - at).is_multiple_of(size)).then_some(',');
    number.char_indices().flat_map(|(at, c)| comma(at).into_iter().chain([c])).collect()
}

/// A pattern such as `$#,##0.0#`.
struct NumberPattern {
    prefix: String,
    suffix: String,
    group: usize,
    least_whole: usize,
    places: (usize, usize),
}

impl NumberPattern {
    fn with_places(places: usize) -> Self {
        let places = places.min(MOST_PLACES);
        Self {
            prefix: String::new(),
            suffix: String::new(),
            group: 3,
            least_whole: 1,
            places: (places, places),
        }
    }

    fn parse(pattern: &str) -> Result<Self> {
        let is_digits = |c: char| "#0,.".contains(c);
        let Some((start, end)) = pattern.find(is_digits).zip(pattern.rfind(is_digits)) else {
            return Ok(Self { prefix: pattern.into(), ..Self::with_places(0) });
        };
        let digits = &pattern[start..=end];
        if !digits.chars().all(is_digits) || pattern.contains([';', '\'', '¤', '‰']) {
            refuse!("the pattern `{pattern}` is not supported; write one such as `$#,##0.00`");
        }
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        Ok(Self {
            prefix: pattern[..start].into(),
            suffix: pattern[end + 1..].into(),
            group: whole.rsplit_once(',').map_or(0, |(_, last)| last.len()),
            least_whole: if digits.contains('0') { whole.matches('0').count() } else { whole.len().min(1) },
            places: (fraction.matches('0').count().min(MOST_PLACES), fraction.len().min(MOST_PLACES)),
        })
    }

    fn format(&self, column: &Reader, row: usize) -> String {
        let shift = if self.prefix.contains('%') || self.suffix.contains('%') { 2 } else { 0 };
        let (number, (least, most)) = (column.float(row) * decimal::power(shift) as f64, self.places);
        let digits = match column.array.data_type().is_floating() {
            true if number.is_nan() => return "NaN".into(),
            true if number.is_infinite() => "∞".into(),
            true => match printed_digits(number.abs(), &mut String::new()) {
                (digits, scale) if scale <= most as i32 => fixed(digits, scale, most, Rounding::HalfEven),
                _ => format!("{:.most$}", number.abs()),
            },
            false => {
                fixed(column.decimal(row).abs(), i32::from(column.scale()) - shift, most, Rounding::HalfEven)
            }
        };
        let (whole, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
        let fraction = &fraction[..fraction.trim_end_matches('0').len().max(least).min(fraction.len())];
        let whole = whole.trim_start_matches('0');
        let zeros = self.least_whole.max(usize::from(fraction.is_empty())).saturating_sub(whole.len());
        let (sign, point) =
            (if number.is_sign_negative() { "-" } else { "" }, if fraction.is_empty() { "" } else { "." });
        [
            sign,
            &self.prefix,
            &grouped(&("0".repeat(zeros) + whole), self.group),
            point,
            fraction,
            &self.suffix,
        ]
        .concat()
    }
}

fn format_number(site: Site) -> Result<Expr> {
    if site.data_type(1) == DataType::Utf8 {
        let pattern = site.prepare(1, NumberPattern::parse)?;
        return site.rows(DataType::Utf8, move |r| ok(pattern.get(r)?.format(&r.readers[0], r.index)));
    }
    site.coerce(1, Int)?.rows(DataType::Utf8, |r| {
        ok((r.int(1) >= 0)
            .then(|| NumberPattern::with_places(count(r.int(1))).format(&r.readers[0], r.index)))
    })
}
