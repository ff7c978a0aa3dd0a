//! `to_number` and `to_char`, with formats such as `$9,999.00S`.

use arrow::datatypes::DataType;
use regex::Regex;
use wasmill_expr::{Expr, decimal, kernel::ok};
use wasmill_model::{Error, Result, refuse};
use wasmill_text::number::parse_decimal;

use crate::{
    Session, bind,
    function::{Function, Type::*, custom},
    site::Site,
};

pub(crate) const FUNCTIONS: &[Function] = &[
    custom("to_number try_to_number", &[Str, Str], to_number),
    custom("to_char to_varchar", &[Any, Str], to_char),
];

/// The parts of a format, in capitals and with `G` and `D` written as `,` and `.`.
struct Format {
    opening_sign: String,
    dollar: String,
    whole: String,
    /// With its point, if there is one.
    fraction: String,
    closing_dollar: String,
    closing_sign: String,
}

fn digits_in(part: &str) -> usize {
    part.bytes().filter(u8::is_ascii_digit).count()
}

impl Format {
    fn parse(text: &str) -> Result<Self> {
        let grammar = r"^(MI|S|)(\$?)((?:[09]+(?:,[09]+)*)?)((?:\.[09]*)?)(\$?)(MI|S|PR|)$";
        let plain = text.to_uppercase().replace('G', ",").replace('D', ".");
        let parts =
            Regex::new(grammar).map_err(Error::bug)?.captures(&plain).map(|parts| parts.extract::<6>().1);
        let Some(parts) = parts.filter(|_| (1..=38).contains(&digits_in(&plain))) else {
            refuse!("`{text}` is not a number format; write one such as `S$9,999.00`, with 1 to 38 digits");
        };
        let [opening_sign, dollar, whole, fraction, closing_dollar, closing_sign] = parts.map(String::from);
        Ok(Self { opening_sign, dollar, whole, fraction, closing_dollar, closing_sign })
    }

    fn shape(&self) -> (u8, i8) {
        let scale = digits_in(&self.fraction);
        ((digits_in(&self.whole) + scale) as u8, scale as i8)
    }

    fn read(&self, text: &str) -> Option<i128> {
        let mut text = text.trim();
        let mut is_negative = false;
        if self.closing_sign == "PR"
            && let Some(inner) = text.strip_prefix('<').and_then(|text| text.strip_suffix('>'))
        {
            (text, is_negative) = (inner, true);
        }
        let signs = |token: &str| {
            if token == "S" {
                &['-', '+'][..]
            } else if token == "MI" {
                &['-'][..]
            } else {
                &[]
            }
        };
        is_negative ^= text.contains('-');
        let text = text.strip_prefix(signs(&self.opening_sign)).unwrap_or(text).strip_prefix(&self.dollar)?;
        let text = text
            .strip_suffix(signs(&self.closing_sign))
            .unwrap_or(text)
            .strip_suffix(&self.closing_dollar)?;
        let (whole, fraction) = text.trim().split_at(text.trim().find('.').unwrap_or(text.trim().len()));
        let alike =
            |(given, wanted): (u8, u8)| if wanted == b',' { given == b',' } else { given.is_ascii_digit() };
        let is_padded = self.whole.starts_with('0');
        let fits =
            (if is_padded { whole.len() == self.whole.len() } else { whole.len() <= self.whole.len() })
                && whole.bytes().rev().zip(self.whole.bytes().rev()).all(alike)
                && !whole.starts_with(',')
                && fraction.len() <= self.fraction.len()
                && fraction.bytes().skip(1).all(|digit| digit.is_ascii_digit());
        let (precision, scale) = self.shape();
        let size = parse_decimal(&(whole.replace(',', "") + fraction), precision, scale).filter(|_| fits)?;
        Some(if is_negative { -size } else { size })
    }

    /// A group that starts with 0 is filled with zeros, and one that starts with 9 with spaces.
    fn write_whole(&self, digits: &str) -> String {
        let padded = format!("{digits:>width$}", width = digits_in(&self.whole));
        let (mut rest, mut out) = (padded.chars(), String::new());
        for group in self.whole.split(',') {
            out.extend(out.chars().last().map(|last| if last == ' ' { ' ' } else { ',' }));
            let filler = if group.starts_with('0') { '0' } else { ' ' };
            out.extend(rest.by_ref().take(group.len()).map(|c| if c == ' ' { filler } else { c }));
        }
        out
    }

    /// A number that does not fit has `#` for each digit.
    fn write(&self, number: &str) -> String {
        let (is_negative, size) = number.strip_prefix('-').map_or((false, number), |size| (true, size));
        let (whole, fraction) = size.split_once('.').unwrap_or((size, ""));
        let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
        let digits = if whole.len() > digits_in(&self.whole) || fraction.len() > digits_in(&self.fraction) {
            [&*self.whole, &self.fraction].concat().replace(['0', '9'], "#")
        } else {
            let whole = if whole.is_empty() && !self.fraction.is_empty() { "0" } else { whole };
            let after =
                ".".chars().chain(fraction.chars()).chain(std::iter::repeat('0')).take(self.fraction.len());
            self.write_whole(whole)
                + &after.map(|c| if self.fraction == "." { ' ' } else { c }).collect::<String>()
        };
        let sign = |token: &str| match (token, is_negative) {
            ("S" | "MI", true) => "-",
            ("S", false) => "+",
            ("MI", false) => " ",
            ("PR", true) => ">",
            ("PR", false) => "  ",
            _ => "",
        };
        let opening = if self.closing_sign == "PR" && is_negative { "<" } else { sign(&self.opening_sign) };
        // A sign in front sits next to the digits, unless a dollar is between them.
        let blanks = if self.dollar.is_empty() { digits.len() - digits.trim_start().len() } else { 0 };
        let (blanks, digits) = digits.split_at(blanks);
        [blanks, opening, &self.dollar, digits, &self.closing_dollar, sign(&self.closing_sign)].concat()
    }
}

fn to_number(site: Site) -> Result<Expr> {
    let format = Format::parse(&site.constant_text(1)?)?;
    let (precision, scale) = format.shape();
    site.rows(DataType::Decimal128(precision, scale), move |r| {
        let mismatch = || Error::data("the text does not match the format; use try_to_number to get NULL");
        ok(format.read(r.str(0)).ok_or_else(mismatch)?)
    })
}

fn to_char(site: Site) -> Result<Expr> {
    let session = Session::new(site.zone);
    let site = match site.data_type(0) {
        DataType::Date32 | DataType::Timestamp(..) => return bind("date_format", site.arguments, &session),
        DataType::Binary => {
            return match &*site.constant_text(1)?.to_lowercase() {
                name @ ("base64" | "hex") => bind(name, vec![site.argument(0)], &session),
                "utf-8" => bind("decode", site.arguments, &session),
                other => refuse!("a binary has no format `{other}`; give base64, hex or utf-8"),
            };
        }
        exact if decimal::shape(&exact).is_some() => site,
        _ => site.coerce(0, Number)?.cast(0, &DataType::Decimal128(30, 15))?,
    };
    let format = Format::parse(&site.constant_text(1)?)?;
    site.rows(DataType::Utf8, move |r| ok(format.write(&decimal::text(r.decimal(0), r.scale(0)))))
}
