//! Reading a time by a pattern. Case is ignored, and parts that are left out are those of 1970-01-01.

use wasmill_model::{Zone, time::Micros};

use super::{Item, MONTHS, Pattern, WEEKDAYS};
use crate::datetime::{
    Civil, DAY, civil_from_days, days_from_civil,
    iso::{eat, leading_digits, parse_zone, take_fraction, take_number},
    iso_weekday,
};

/// Hours east of Greenwich, for the abbreviations that `z` writes and that are not zones' names.
const ABBREVIATIONS: &[(&str, i32)] =
    &[("PDT", -7), ("MDT", -6), ("CDT", -5), ("EDT", -4), ("BST", 1), ("CEST", 2), ("EEST", 3)];

#[derive(Clone, Copy, Default)]
struct Parts {
    year: Option<i32>,
    before_christ: bool,
    month: Option<u32>,
    day: Option<u32>,
    day_of_year: Option<u32>,
    weekday: Option<u32>,
    quarter: Option<u32>,
    hour: Option<u32>,
    hour_of_half: Option<u32>,
    afternoon: Option<bool>,
    minute: u32,
    second: u32,
    micro: u32,
    zone: Option<Zone>,
}

impl Pattern {
    /// The instant, in `zone` unless the text names one.
    pub fn parse(&self, text: &str, zone: Zone) -> Option<Micros> {
        self.read(text).map(|(local, own)| own.unwrap_or(zone).to_instant(local))
    }

    /// For a TIMESTAMP_NTZ: a zone in the text is ignored.
    pub fn parse_local(&self, text: &str) -> Option<Micros> {
        self.read(text).map(|(local, _)| local)
    }

    pub fn parse_date(&self, text: &str) -> Option<i32> {
        self.parse_local(text).map(|local| local.div_euclid(DAY) as i32)
    }

    fn read(&self, text: &str) -> Option<(Micros, Option<Zone>)> {
        let (mut parts, mut rest) = (Parts::default(), text.as_bytes());
        parts.take_all(&self.items, &mut rest)?;
        rest.is_empty().then(|| parts.resolve())?.map(|local| (local, parts.zone))
    }
}

impl Parts {
    fn take_all(&mut self, items: &[Item], rest: &mut &[u8]) -> Option<()> {
        for (index, item) in items.iter().enumerate() {
            match item {
                Item::Literal(text) => eat_word(rest, text).then_some(())?,
                Item::Field(letter, count) => self.take(*letter, *count, &items[index + 1..], rest)?,
                Item::Optional(items) => {
                    let before = (*self, *rest);
                    if self.take_all(items, rest).is_none() {
                        (*self, *rest) = before;
                    }
                }
            }
        }
        Some(())
    }

    fn take(&mut self, letter: u8, count: usize, later: &[Item], rest: &mut &[u8]) -> Option<()> {
        // A number of no fixed width leaves digits for the fixed ones that touch it, as in `Hmm`.
        let number = |rest: &mut &[u8]| match fixed_width(letter, count) {
            Some(width) => take_number(rest, width, width),
            None => {
                let widths = later.iter().map_while(|item| match item {
                    Item::Field(letter, count) => fixed_width(*letter, *count),
                    _ => None,
                });
                take_number(rest, count, leading_digits(rest).saturating_sub(widths.sum()).min(9))
            }
        };
        match (letter, count) {
            (b'y', 2) => self.year = Some(2000 + number(rest)? as i32),
            (b'y', _) if eat(rest, b'-') => self.year = Some(-(take_number(rest, count, 9)? as i32)),
            (b'y', 4..) if eat(rest, b'+') => self.year = Some(take_number(rest, count + 1, 9)? as i32),
            (b'y', _) => self.year = Some(number(rest)? as i32),
            (b'G', 4) => self.before_christ = take_name(rest, &["Anno Domini", "Before Christ"], 4)? == 2,
            (b'G', _) => self.before_christ = take_name(rest, &["AD", "BC"], 4)? == 2,
            (b'M' | b'L', 3..) => self.month = Some(take_name(rest, MONTHS, count)?),
            (b'M' | b'L', _) => self.month = Some(number(rest)?),
            (b'Q' | b'q', 1 | 2) => self.quarter = Some(number(rest)?),
            (b'Q' | b'q' | b'F', _) => return None,
            (b'E', _) => self.weekday = Some(take_name(rest, WEEKDAYS, count)?),
            (b'a', _) => self.afternoon = Some(take_name(rest, &["AM", "PM"], 4)? == 2),
            (b'd', _) => self.day = Some(number(rest)?),
            (b'D', _) => self.day_of_year = Some(number(rest)?),
            (b'H', _) => self.hour = Some(number(rest)?),
            (b'k', _) => self.hour = Some(number(rest).filter(|hour| (1..=24).contains(hour))? % 24),
            (b'K', _) => self.hour_of_half = Some(number(rest).filter(|hour| *hour < 12)?),
            (b'h', _) => self.hour_of_half = Some(number(rest).filter(|hour| (1..=12).contains(hour))? % 12),
            (b'm', _) => self.minute = number(rest)?,
            (b's', _) => self.second = number(rest)?,
            (b'S', _) => self.micro = (leading_digits(rest) > 0).then(|| take_fraction(rest, count))?,
            (b'V' | b'z', _) => self.zone = Some(take_zone(rest)?),
            _ => self.zone = Some(Zone::Fixed(take_offset(letter, count, rest)?)),
        }
        Some(())
    }

    /// `None` if the parts are out of range or contradict each other.
    fn resolve(&self) -> Option<Micros> {
        let agrees = |given: Option<u32>, found: u32| given.is_none_or(|given| given == found);
        let year = self.year.map_or(1970, |year| if self.before_christ { 1 - year } else { year });
        let days = match self.day_of_year {
            Some(day) => days_from_civil(year, 1, 1)?.checked_add(day as i32 - 1)?,
            None => days_from_civil(year, self.month.unwrap_or(1), self.day.unwrap_or(1))?,
        };
        let (found_year, month, day) = civil_from_days(days);
        let half = if self.afternoon == Some(true) { 12 } else { 0 };
        let hour = self.hour.unwrap_or(half + self.hour_of_half.unwrap_or(0));
        let consistent = found_year == year
            && agrees(self.month, month)
            && agrees(self.day, day)
            && agrees(self.weekday, iso_weekday(days))
            && agrees(self.quarter, month.div_ceil(3))
            && self.afternoon.is_none_or(|afternoon| afternoon == (hour >= 12));
        let Self { minute, second, micro, .. } = *self;
        Civil { year, month, day, hour, minute, second, micro }.to_local().filter(|_| consistent)
    }
}

fn fixed_width(letter: u8, count: usize) -> Option<usize> {
    match (letter, count) {
        (b'y', 2 | 4..) | (b'D', 3) => Some(count),
        (b'M' | b'L' | b'Q' | b'q' | b'd' | b'H' | b'k' | b'K' | b'h' | b'm' | b's', 2) => Some(2),
        _ => None,
    }
}

fn eat_word(rest: &mut &[u8], word: &str) -> bool {
    let found = rest.get(..word.len()).is_some_and(|head| head.eq_ignore_ascii_case(word.as_bytes()));
    if found {
        *rest = &rest[word.len()..];
    }
    found
}

/// The position, from 1, of the name that comes next: in full if `count` is 4, else its first three letters.
fn take_name(rest: &mut &[u8], names: &[&str], count: usize) -> Option<u32> {
    let found = names.iter().position(|name| eat_word(rest, if count == 4 { name } else { &name[..3] }));
    found.map(|index| index as u32 + 1)
}

fn take_zone(rest: &mut &[u8]) -> Option<Zone> {
    let length =
        rest.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"/_+-:".contains(byte)).count();
    let (name, after) = rest.split_at(length);
    *rest = after;
    let name = str::from_utf8(name).ok()?;
    let abbreviated = ABBREVIATIONS.iter().find(|(known, _)| *known == name);
    abbreviated.map(|(_, hours)| Zone::Fixed(hours * 3600)).or_else(|| parse_zone(name))
}

fn take_offset(letter: u8, count: usize, rest: &mut &[u8]) -> Option<i32> {
    let gmt = letter == b'O' || (letter, count) == (b'Z', 4);
    if gmt && !eat_word(rest, "GMT") {
        return None;
    }
    let negative = eat(rest, b'-');
    if !negative && !eat(rest, b'+') {
        let zulu = letter == b'X' || (letter, count) == (b'Z', 5);
        return (gmt || (zulu && eat_word(rest, "Z"))).then_some(0);
    }
    let short = count == 1 && letter != b'Z';
    let colon = gmt || count == 5 || (count == 3 && letter != b'Z');
    let hours = take_number(rest, if gmt && short { 1 } else { 2 }, 2)?;
    let mut part = || {
        let mut ahead = *rest;
        let value = (!colon || eat(&mut ahead, b':')).then(|| take_number(&mut ahead, 2, 2))??;
        *rest = ahead;
        Some(value).filter(|value| *value < 60)
    };
    let minutes = part().or(short.then_some(0))?;
    let seconds = if count >= 4 { part().unwrap_or(0) } else { 0 };
    let size = (hours * 3600 + minutes * 60 + seconds) as i32;
    (size <= 18 * 3600).then_some(if negative { -size } else { size })
}
