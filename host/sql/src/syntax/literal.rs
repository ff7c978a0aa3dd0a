//! Spark's literals: numbers with suffixes, strings with escapes, bytes and intervals.

use arrow::datatypes::DataType;
use wasmill_expr::{
    CastMode, Expr, Value, cast,
    interval::{Span, Unit},
};
use wasmill_model::{Error, Result, Zone, refuse, time::Micros, types};
use wasmill_text::number;

#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    Null,
    Boolean(bool),
    Integer(i64, DataType),
    Float(f64, DataType),
    Decimal {
        unscaled: i128,
        precision: u8,
        scale: i8,
    },
    Text(String),
    Bytes(Vec<u8>),
    /// A date or timestamp, which is read in the query's time zone.
    Time(DataType, String),
    Interval(Interval),
}

impl Literal {
    pub fn bind(&self, zone: Zone) -> Result<Expr> {
        match self {
            Self::Null => Ok(Expr::null(&DataType::Null)),
            Self::Boolean(truth) => Ok(Expr::boolean(*truth)),
            Self::Integer(value, data_type) => Expr::typed(*value, data_type),
            Self::Float(value, data_type) => Expr::typed(*value, data_type),
            Self::Decimal { unscaled, precision, scale } => {
                Expr::typed(*unscaled, &DataType::Decimal128(*precision, *scale))
            }
            Self::Text(text) => Ok(Expr::string(text)),
            Self::Bytes(bytes) => Expr::typed(&bytes[..], &DataType::Binary),
            Self::Time(data_type, text) => match cast(Expr::string(text), data_type, CastMode::Try, zone)? {
                time if matches!(time.constant(), Some(Value::Int(_))) => Ok(time),
                _ => refuse!(
                    "`{text}` is not a {}; write it like `2026-03-01 12:00:00`",
                    types::type_name(data_type)
                ),
            },
            Self::Interval(Interval { length, span }) => {
                Ok(Expr::typed(*length, &span.data_type())?.with_span(*span))
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    /// Months if the units are years or months, and otherwise microseconds.
    pub length: i64,
    pub span: Span,
}

impl Interval {
    /// Months have no fixed length, so Spark does not mix them with days.
    fn new(length: i64, span: Span) -> Option<Self> {
        let sound = if span.1 < Unit::Day { i32::try_from(length).is_ok() } else { span.0 >= Unit::Day };
        (sound && span.0 <= span.1).then_some(Self { length, span })
    }

    pub fn micros(self) -> Option<Micros> {
        (self.span.0 >= Unit::Day).then_some(self.length)
    }
}

/// The unit that a word counts towards, and the word's size.
fn unit(word: &str) -> Option<(Unit, i64)> {
    let word = word.to_lowercase();
    let unit = match word.strip_suffix('s').unwrap_or(&word) {
        "year" => Unit::Year,
        "month" => Unit::Month,
        "week" => return Some((Unit::Day, 7 * Unit::Day.size())),
        "day" => Unit::Day,
        "hour" => Unit::Hour,
        "minute" => Unit::Minute,
        "second" => Unit::Second,
        "millisecond" => return Some((Unit::Second, 1000)),
        "microsecond" => return Some((Unit::Second, 1)),
        _ => return None,
    };
    Some((unit, unit.size()))
}

pub fn is_unit(word: &str) -> bool {
    unit(word).is_some()
}

pub fn number(text: &str) -> Result<Literal> {
    let upper = text.to_uppercase();
    let digits = upper.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let whole = digits.parse::<i64>().ok();
    let integer = |data_type: DataType, bits: u32| {
        let fits = |value: &i64| matches!(value >> (bits - 1), 0 | -1);
        whole.filter(fits).map(|value| Literal::Integer(value, data_type))
    };
    let double =
        || digits.parse().ok().filter(|x: &f64| x.is_finite()).map(|x| Literal::Float(x, DataType::Float64));
    let literal = match &upper[digits.len()..] {
        "Y" => integer(DataType::Int8, 8),
        "S" => integer(DataType::Int16, 16),
        "L" => integer(DataType::Int64, 64),
        "F" => digits
            .parse()
            .ok()
            .filter(|x: &f32| x.is_finite())
            .map(|x| Literal::Float(x.into(), DataType::Float32)),
        "D" => double(),
        "BD" => decimal(digits),
        "" if digits.contains('E') => double(),
        "" => {
            integer(DataType::Int32, 32).or_else(|| integer(DataType::Int64, 64)).or_else(|| decimal(digits))
        }
        _ => None,
    };
    literal.ok_or_else(|| {
        Error::invalid(format!("`{text}` is not a number that fits its type; use a wider one"))
    })
}

fn decimal(text: &str) -> Option<Literal> {
    let (mantissa, exponent) = text.split_once('E').unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let scale = i32::try_from(fraction.len()).ok()?.checked_sub(exponent.parse().ok()?)?;
    let unscaled = format!("{whole}{fraction}").parse::<i128>().ok()?;
    let unscaled = unscaled.checked_mul(10_i128.checked_pow(scale.min(0).unsigned_abs())?)?;
    let scale = scale.max(0);
    let precision = (unscaled.unsigned_abs().checked_ilog10().unwrap_or(0) as i32 + 1).max(scale);
    (precision <= 38).then_some(Literal::Decimal { unscaled, precision: precision as u8, scale: scale as i8 })
}

pub fn bytes(digits: &str) -> Result<Literal> {
    let padded = format!("{}{digits}", "0".repeat(digits.len() % 2));
    hex::decode(padded)
        .map(Literal::Bytes)
        .map_err(|_| Error::invalid(format!("X'{digits}' is not hexadecimal; use the digits 0 to F")))
}

/// `DATE '…'` and its kin. The kind `interval hour minute` stands for `INTERVAL '…' HOUR TO MINUTE`.
pub fn typed(kind: &str, text: &str) -> Result<Literal> {
    let invalid =
        |example: &str| Error::invalid(format!("`{text}` is not a valid interval; write it like {example}"));
    Ok(match kind.to_lowercase().split(' ').collect::<Vec<_>>()[..] {
        ["interval"] => Literal::Interval(units(text).ok_or_else(|| {
            invalid("`INTERVAL 1 HOUR 30 MINUTES`, and add years or months as an interval of their own")
        })?),
        ["interval", first, last] => Literal::Interval(
            span(first, last)
                .and_then(|span| Interval::new(span.parse(text)?, span))
                .ok_or_else(|| invalid("`'1 02:30:00' DAY TO SECOND` or `'1-6' YEAR TO MONTH`"))?,
        ),
        ["timestamp_ltz" | "timestamp"] => Literal::Time(types::timestamp(), text.into()),
        ["timestamp_ntz"] => Literal::Time(types::TIMESTAMP_NTZ, text.into()),
        ["date"] => Literal::Time(DataType::Date32, text.into()),
        _ => refuse!("the type {kind} is not supported; use a TIMESTAMP or a STRING"),
    })
}

/// A count of a unit of this size. Seconds alone may have a fraction.
fn amount(text: &str, size: i64) -> Option<i64> {
    match text.split_once('.') {
        None => text.parse::<i64>().ok()?.checked_mul(size),
        Some((_, fraction)) if size == Unit::Second.size() && fraction.len() <= 9 => {
            (number::parse_decimal(text, 38, 9)? / 1000).try_into().ok()
        }
        Some(_) => None,
    }
}

/// `1 hour 30 minutes`.
pub fn units(text: &str) -> Option<Interval> {
    let text = text.to_lowercase().replace("- ", "-").replace("+ ", "+");
    let words: Vec<&str> = text.split_whitespace().skip_while(|word| *word == "interval").collect();
    let (mut length, mut span) = (0_i64, Span(Unit::Second, Unit::Year));
    for pair in words.chunks(2) {
        let (unit, size) = unit(pair.get(1)?)?;
        length = length.checked_add(amount(pair[0], size)?)?;
        span = span.union(Span(unit, unit));
    }
    Interval::new(length, span)
}

/// `INTERVAL DAY TO HOUR` as a type. `None` for any other.
pub fn interval_type(text: &str) -> Option<Span> {
    match text.to_lowercase().split(' ').collect::<Vec<_>>()[..] {
        ["interval", only] => span(only, only),
        ["interval", first, "to", last] => span(first, last),
        _ => None,
    }
}

fn span(first: &str, last: &str) -> Option<Span> {
    Some(Interval::new(0, Span(unit(first)?.0, unit(last)?.0))?.span)
}

/// The value of a string that was written between two `quote`s.
pub fn unescape(mut text: &str, quote: char) -> String {
    // UTF-16, because an escape may give half of a surrogate pair.
    let mut units = Vec::with_capacity(text.len());
    while let Some(c) = text.chars().next() {
        text = &text[c.len_utf8()..];
        let code = |range: std::ops::Range<usize>, radix: u32| {
            text.get(range)
                .filter(|digits| !digits.starts_with('+'))
                .and_then(|digits| u32::from_str_radix(digits, radix).ok())
        };
        let (c, skip) = match (c, text.chars().next()) {
            (_, Some(next)) if c == quote && next == quote => (quote, 1),
            ('\\', Some('u')) if let Some(unit) = code(1..5, 16) => {
                units.push(unit as u16);
                text = &text[5..];
                continue;
            }
            ('\\', Some('U')) if let Some(c) = code(1..9, 16).and_then(char::from_u32) => (c, 9),
            ('\\', Some('0' | '1')) if let Some(c) = code(0..3, 8).and_then(char::from_u32) => (c, 3),
            // These keep their backslash, for LIKE.
            ('\\', Some('%' | '_')) => ('\\', 0),
            ('\\', Some(next)) => {
                let known =
                    [('0', '\0'), ('b', '\u{8}'), ('n', '\n'), ('r', '\r'), ('t', '\t'), ('Z', '\u{1a}')];
                (known.iter().find(|(letter, _)| *letter == next).map_or(next, |(_, c)| *c), next.len_utf8())
            }
            _ => (c, 0),
        };
        units.extend_from_slice(c.encode_utf16(&mut [0; 2]));
        text = &text[skip..];
    }
    String::from_utf16_lossy(&units)
}
