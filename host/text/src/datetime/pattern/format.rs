//! Writing a time by a pattern.

use chrono::{DateTime, TimeZone};
use wasmill_model::{Zone, time::Micros};

use super::{Item, MONTHS, Pattern, WEEKDAYS};
use crate::{
    Out,
    datetime::{Civil, DAY, day_of_year, iso::write_year, iso_weekday},
};

struct Moment {
    civil: Civil,
    days: i32,
    instant: Micros,
    zone: Zone,
}

impl Pattern {
    /// For a TIMESTAMP_NTZ, pass UTC.
    pub fn format(&self, instant: Micros, zone: Zone, out: &mut impl Out) {
        let local = zone.to_local(instant);
        let moment =
            Moment { civil: Civil::from_local(local), days: local.div_euclid(DAY) as i32, instant, zone };
        moment.write_all(&self.items, out);
    }

    pub fn format_date(&self, days: i32, out: &mut impl Out) {
        self.format(Micros::from(days).saturating_mul(DAY), Zone::UTC, out);
    }
}

impl Moment {
    fn write_all(&self, items: &[Item], out: &mut impl Out) {
        for item in items {
            match item {
                Item::Literal(text) => out.put(text),
                Item::Optional(items) => self.write_all(items, out),
                Item::Field(letter, count) => self.write(*letter, *count, out),
            }
        }
    }

    fn write(&self, letter: u8, count: usize, out: &mut impl Out) {
        let Civil { year, month, day, hour, minute, second, micro } = self.civil;
        let name = |names: &[&'static str], number: u32| {
            let full = names[number as usize - 1];
            if count == 4 { full } else { &full[..3] }
        };
        let quarter = month.div_ceil(3);
        let number = match (letter, count) {
            (b'y', 2) => year.rem_euclid(100) as u32,
            (b'y', _) => return write_year(year, count, out),
            (b'G', 4) => return out.put(if year > 0 { "Anno Domini" } else { "Before Christ" }),
            (b'G', _) => return out.put(if year > 0 { "AD" } else { "BC" }),
            (b'M' | b'L', 3..) => return out.put(name(MONTHS, month)),
            (b'M' | b'L', _) => month,
            (b'Q' | b'q', 3) => return out.put_fmt(format_args!("Q{quarter}")),
            (b'Q' | b'q', 4) => {
                let ordinal = ["1st", "2nd", "3rd", "4th"][quarter as usize - 1];
                return out.put_fmt(format_args!("{ordinal} quarter"));
            }
            (b'Q' | b'q', _) => quarter,
            (b'E', _) => return out.put(name(WEEKDAYS, iso_weekday(self.days))),
            (b'a', _) => return out.put(if hour < 12 { "AM" } else { "PM" }),
            (b'd', _) => day,
            (b'D', _) => day_of_year(self.days),
            (b'F', _) => (day - 1) % 7 + 1,
            (b'H', _) => hour,
            (b'k', _) => (hour + 23) % 24 + 1,
            (b'K', _) => hour % 12,
            (b'h', _) => (hour + 11) % 12 + 1,
            (b'm', _) => minute,
            (b's', _) => second,
            (b'S', _) => micro * 1000 / 10u32.pow(9 - count as u32),
            (b'V' | b'z', _) => return self.write_zone(letter == b'z', out),
            _ => return write_offset(letter, count, self.zone.offset_at(self.instant), out),
        };
        out.put_padded(number.into(), count);
    }

    fn write_zone(&self, abbreviated: bool, out: &mut impl Out) {
        match (self.zone, DateTime::from_timestamp_micros(self.instant)) {
            (Zone::Region(region), Some(utc)) if abbreviated => {
                out.put_fmt(format_args!("{}", region.offset_from_utc_datetime(&utc.naive_utc())));
            }
            (zone, _) => out.put_fmt(format_args!("{zone}")),
        }
    }
}

fn write_offset(letter: u8, count: usize, offset: i32, out: &mut impl Out) {
    let size = u64::from(offset.unsigned_abs());
    let (hours, minutes, seconds) = (size / 3600, size / 60 % 60, size % 60);
    let gmt = letter == b'O' || (letter, count) == (b'Z', 4);
    if gmt {
        out.put("GMT");
    }
    if offset == 0 && (gmt || letter == b'X' || (letter, count) == (b'Z', 5)) {
        return out.put(if gmt { "" } else { "Z" });
    }
    let short = count == 1 && letter != b'Z';
    let colon = if gmt || count == 5 || (count == 3 && letter != b'Z') { ":" } else { "" };
    out.put_ascii(if offset < 0 { b'-' } else { b'+' });
    out.put_padded(hours, if gmt && short { 1 } else { 2 });
    for (value, shown) in [(minutes, minutes != 0 || !short), (seconds, seconds != 0 && count >= 4)] {
        if shown {
            out.put(colon);
            out.put_padded(value, 2);
        }
    }
}
