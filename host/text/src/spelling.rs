//! How JSON and CSV spell dates, times and numbers: the options that both formats share.

use std::borrow::Cow;

use arrow::datatypes::DataType;
use wasmill_model::{Options, Result, Zone, time::Micros};

use crate::{
    Out,
    datetime::{self, Pattern},
    number,
};

/// Languages whose decimal mark is a comma.
const COMMA_LANGUAGES: &str =
    "bg ca cs da de el es et fi fr hr hu id it lt lv nb nl no pl pt ro ru sk sl sr sv tr uk vi";
/// Regions that use a point although their language is listed above.
const POINT_REGIONS: &[&str] = &["de-ch", "it-ch", "es-mx", "es-us"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Spelling {
    pub zone: Zone,
    date: Option<Pattern>,
    timestamp: Option<Pattern>,
    timestamp_ntz: Option<Pattern>,
    /// Text that does not fit a pattern is tried as a cast.
    fall_back: bool,
    /// From `decimalSeparator`, for every kind of number.
    mark: Option<char>,
    /// From `locale`, which Spark applies to DECIMAL alone.
    locale_mark: Option<char>,
    /// The file may well use decimal commas, so `1,234` cannot be taken for a thousand and more.
    pub(crate) comma_is_ambiguous: bool,
}

impl Spelling {
    pub const WRITE_OPTIONS: &[&str] = &["timeZone", "dateFormat", "timestampFormat", "timestampNTZFormat"];
    /// In addition to those for writing.
    pub const READ_OPTIONS: &[&str] = &["locale", "decimalSeparator", "enableDateTimeParsingFallback"];

    pub fn new(zone: Zone) -> Self {
        Self { zone, ..Self::default() }
    }

    pub fn parse(options: &Options, zone: Zone) -> Result<Self> {
        let pattern = |name: &str| {
            options
                .get(name)
                .map(Pattern::new)
                .transpose()
                .map_err(|error| error.context(format!("option `{name}`")))
        };
        let locale_mark = options.get("locale").map(|tag| {
            let tag = tag.to_lowercase().replace('_', "-");
            let listed = COMMA_LANGUAGES.split(' ').any(|language| tag.split('-').next() == Some(language));
            if listed && !POINT_REGIONS.contains(&&*tag) { ',' } else { '.' }
        });
        Ok(Self {
            zone: options.get("timeZone").map_or(Ok(zone), str::parse)?,
            date: pattern("dateFormat")?,
            timestamp: pattern("timestampFormat")?,
            timestamp_ntz: pattern("timestampNTZFormat")?,
            fall_back: options.flag("enableDateTimeParsingFallback", false)?,
            mark: options.choice("decimalSeparator", &[(".", '.'), (",", ',')])?,
            locale_mark,
            comma_is_ambiguous: false,
        })
    }

    #[inline]
    fn read<T>(
        &self,
        text: &str,
        pattern: &Option<Pattern>,
        by_pattern: impl FnOnce(&Pattern) -> Option<T>,
        by_cast: impl FnOnce() -> Option<T>,
    ) -> Option<T> {
        // A cast would take a spreadsheet's serial date, such as 46082, for a year.
        let is_serial = (5..=7).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit());
        let by_cast = || (!is_serial).then(by_cast)?;
        match pattern {
            None => by_cast(),
            Some(pattern) => by_pattern(pattern).or_else(|| self.fall_back.then(by_cast)?),
        }
    }

    pub(crate) fn date(&self, text: &str) -> Option<i32> {
        self.read(text, &self.date, |pattern| pattern.parse_date(text), || datetime::parse_date(text))
    }

    #[inline]
    pub(crate) fn timestamp(&self, text: &str) -> Option<Micros> {
        let zone = self.zone;
        self.read(
            text,
            &self.timestamp,
            |pattern| pattern.parse(text, zone),
            || datetime::parse_timestamp(text, zone),
        )
    }

    pub(crate) fn timestamp_ntz(&self, text: &str) -> Option<Micros> {
        self.read(
            text,
            &self.timestamp_ntz,
            |pattern| pattern.parse_local(text),
            || datetime::parse_without_zone(text),
        )
    }

    /// The type of a date or time, for inference. A bare year or month does not count.
    pub(crate) fn time_type(&self, text: &str) -> Option<DataType> {
        let iso = text.len() >= "2026-1-1".len() && text.get(4..5) == Some("-");
        if (self.date.is_some() || (iso && text.len() <= "2026-01-01".len())) && self.date(text).is_some() {
            return Some(DataType::Date32);
        }
        (self.timestamp.is_some() || iso)
            .then(|| self.timestamp(text))?
            .map(|_| wasmill_model::types::timestamp())
    }

    pub(crate) fn decimal(&self, text: &str, precision: u8, scale: i8) -> Option<i128> {
        let mark = self.mark.or(self.locale_mark);
        if mark.is_none() && self.comma_is_ambiguous && text.contains(',') && !text.contains('.') {
            return None;
        }
        number::parse_decimal(&plain_number(text, mark.unwrap_or('.'))?, precision, scale)
    }

    /// The text of a number that is no DECIMAL, as Java would want it.
    #[inline]
    pub(crate) fn number<'a>(&self, text: &'a str) -> Option<Cow<'a, str>> {
        self.mark.map_or(Some(text.into()), |mark| plain_number(text, mark))
    }

    pub(crate) fn write_date(&self, days: i32, out: &mut impl Out) {
        match &self.date {
            Some(pattern) => pattern.format_date(days, out),
            None => datetime::write_date(days, out),
        }
    }

    pub(crate) fn write_timestamp(&self, instant: Micros, out: &mut impl Out) {
        match &self.timestamp {
            Some(pattern) => pattern.format(instant, self.zone, out),
            None => datetime::write_iso(instant, self.zone, out),
        }
    }

    pub(crate) fn write_timestamp_ntz(&self, local: Micros, out: &mut impl Out) {
        match &self.timestamp_ntz {
            Some(pattern) => pattern.format(local, Zone::UTC, out),
            None => datetime::write_iso_local(local, out),
        }
    }

    /// Whether a time may be written with characters that need quotes or escapes.
    pub(crate) fn has_patterns(&self) -> bool {
        self.date.is_some() || self.timestamp.is_some() || self.timestamp_ntz.is_some()
    }
}

/// The number with a decimal point and no thousands marks. Spark drops such marks wherever they
/// stand, and so reads `1,5` as 15; here they must really be marking thousands.
fn plain_number(text: &str, mark: char) -> Option<Cow<'_, str>> {
    let other = if mark == '.' { ',' } else { '.' };
    if mark == '.' && !text.contains(other) {
        return Some(text.into());
    }
    let text = number::trim(text);
    let (whole, fraction) = text.split_once(mark).map_or((text, None), |(whole, rest)| (whole, Some(rest)));
    let groups: Vec<&str> = whole.split([other, ' ', '\u{a0}', '\u{202f}', '\'']).collect();
    let first = groups[0].trim_start_matches(['+', '-']);
    // India groups by two above the last three digits.
    let grouped = |(last, middle): (&&str, &[&str])| {
        (1..=3).contains(&first.len())
            && !first.starts_with('0')
            && last.len() == 3
            && middle.iter().all(|group| matches!(group.len(), 2 | 3))
    };
    let whole = groups[1..].split_last().is_none_or(grouped).then(|| groups.concat())?;
    Some(fraction.map_or(whole.clone(), |fraction| format!("{whole}.{fraction}")).into())
}
