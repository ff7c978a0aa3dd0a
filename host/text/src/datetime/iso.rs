//! The spellings of dates and times that need no pattern.

use wasmill_model::{Zone, time::Micros};

use super::{Civil, SECOND, civil_from_days, days_from_civil};
use crate::{Out, number::trim};

/// As a cast: `yyyy[-m[-d[( |T)h[:m[:s[.fraction][zone]]]]]]`, in `zone` unless the text names one.
#[inline]
pub fn parse_timestamp(text: &str, zone: Zone) -> Option<Micros> {
    let (local, own) = parse_full(text.as_bytes()).or_else(|| parse_loose(text))?;
    match own.unwrap_or(zone) {
        Zone::Fixed(seconds) => local.checked_sub(Micros::from(seconds) * SECOND),
        region => Some(region.to_instant(local)),
    }
}

/// As a cast, which reads a zone and ignores it.
pub fn parse_timestamp_ntz(text: &str) -> Option<Micros> {
    parse_full(text.as_bytes()).or_else(|| parse_loose(text)).map(|(local, _)| local)
}

/// As JSON and CSV read a TIMESTAMP_NTZ, where a zone is a fault.
pub(crate) fn parse_without_zone(text: &str) -> Option<Micros> {
    let (local, zone) = parse_full(text.as_bytes()).or_else(|| parse_loose(text))?;
    zone.is_none().then_some(local)
}

/// As a cast: `yyyy[-m[-d]]`, and after a whole date anything that follows a space or a `T`.
pub fn parse_date(text: &str) -> Option<i32> {
    let mut rest = trim(text).as_bytes();
    let (date, whole) = take_date(&mut rest, 7)?;
    (rest.is_empty() || (whole && matches!(rest[0], b' ' | b'T')))
        .then(|| days_from_civil(date.year, date.month, date.day))?
}

/// The fast path, for what machines write: every part in full, and perhaps `Z` or `+hh:mm`.
#[inline]
fn parse_full(bytes: &[u8]) -> Option<(Micros, Option<Zone>)> {
    let (head, mut rest) = bytes.split_first_chunk::<19>()?;
    let [y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1, b'T' | b' ', h0, h1, b':', n0, n1, b':', s0, s1] = *head
    else {
        return None;
    };
    let civil = Civil {
        year: (pair(y0, y1)? * 100 + pair(y2, y3)?) as i32,
        month: pair(m0, m1)?,
        day: pair(d0, d1)?,
        hour: pair(h0, h1)?,
        minute: pair(n0, n1)?,
        second: pair(s0, s1)?,
        micro: if eat(&mut rest, b'.') { take_fraction(&mut rest, usize::MAX) } else { 0 },
    };
    let zone = match *rest {
        [] => None,
        [b'Z'] => Some(Zone::UTC),
        [sign @ (b'+' | b'-'), h0, h1, b':', m0 @ b'0'..=b'5', m1] => {
            let seconds =
                Some((pair(h0, h1)? * 3600 + pair(m0, m1)? * 60) as i32).filter(|s| *s <= 18 * 3600)?;
            Some(Zone::Fixed(if sign == b'-' { -seconds } else { seconds }))
        }
        _ => return None,
    };
    Some((civil.to_local()?, zone))
}

#[inline]
fn pair(tens: u8, ones: u8) -> Option<u32> {
    let (tens, ones) = (tens.wrapping_sub(b'0'), ones.wrapping_sub(b'0'));
    (tens <= 9 && ones <= 9).then(|| u32::from(tens * 10 + ones))
}

fn parse_loose(text: &str) -> Option<(Micros, Option<Zone>)> {
    let mut rest = trim(text).as_bytes();
    let (mut civil, whole) = take_date(&mut rest, 6)?;
    if whole && (eat(&mut rest, b' ') || eat(&mut rest, b'T')) {
        civil.hour = take_number(&mut rest, 1, 2)?;
        if eat(&mut rest, b':') {
            civil.minute = take_number(&mut rest, 1, 2)?;
            if eat(&mut rest, b':') {
                civil.second = take_number(&mut rest, 1, 2)?;
                if eat(&mut rest, b'.') {
                    civil.micro = take_fraction(&mut rest, usize::MAX);
                }
                if !rest.is_empty() {
                    return Some((civil.to_local()?, Some(parse_zone(str::from_utf8(rest).ok()?.trim())?)));
                }
            }
        }
    }
    civil.to_local().filter(|_| rest.is_empty()).map(|local| (local, None))
}

/// Tells most non-zones apart first, because the error for an unknown zone is slow to word.
pub(super) fn parse_zone(name: &str) -> Option<Zone> {
    let short = name == "Z" || (name.len() == 3 && name.ends_with('T'));
    match short || ["+", "-", "UT", "GMT"].iter().any(|start| name.starts_with(start)) {
        true => name.parse().ok(),
        false => name.parse().ok().map(Zone::Region),
    }
}

/// The date, and whether it went as far as the day.
fn take_date(rest: &mut &[u8], year_digits: usize) -> Option<(Civil, bool)> {
    let negative = !eat(rest, b'+') && eat(rest, b'-');
    let year = take_number(rest, 4, year_digits)? as i32;
    let mut civil = Civil { year: if negative { -year } else { year }, ..Civil::EPOCH };
    if eat(rest, b'-') {
        civil.month = take_number(rest, 1, 2)?;
        if eat(rest, b'-') {
            return Some((Civil { day: take_number(rest, 1, 2)?, ..civil }, true));
        }
    }
    Some((civil, false))
}

#[inline]
pub(super) fn eat(rest: &mut &[u8], byte: u8) -> bool {
    let found = rest.first() == Some(&byte);
    *rest = &rest[usize::from(found)..];
    found
}

pub(super) fn leading_digits(bytes: &[u8]) -> usize {
    bytes.iter().take_while(|byte| byte.is_ascii_digit()).count()
}

/// Takes at least `least` and at most `most` digits; `most` is under 10.
pub(super) fn take_number(rest: &mut &[u8], least: usize, most: usize) -> Option<u32> {
    let (digits, after) = rest.split_at(leading_digits(rest).min(most));
    *rest = after;
    (digits.len() >= least).then(|| digits.iter().fold(0, |value, byte| value * 10 + u32::from(byte - b'0')))
}

/// Microseconds from the digits after a point. Further digits are cut off.
#[inline]
pub(super) fn take_fraction(rest: &mut &[u8], most: usize) -> u32 {
    const PLACES: [u32; 6] = [100_000, 10_000, 1000, 100, 10, 1];
    let (digits, after) = rest.split_at(leading_digits(rest).min(most));
    *rest = after;
    digits.iter().zip(PLACES).map(|(byte, place)| u32::from(byte - b'0') * place).sum()
}

/// `2026-03-01`
pub fn write_date(days: i32, out: &mut impl Out) {
    let (year, month, day) = civil_from_days(days);
    write_day(year, month, day, out);
}

fn write_day(year: i32, month: u32, day: u32, out: &mut impl Out) {
    write_year(year, 4, out);
    write_parts([(b'-', month), (b'-', day)], out);
}

pub(super) fn write_year(year: i32, width: usize, out: &mut impl Out) {
    if year < 0 {
        out.put_ascii(b'-');
    } else if width >= 4 && i64::from(year) >= 10i64.pow(width as u32) {
        out.put_ascii(b'+');
    }
    out.put_padded(year.unsigned_abs().into(), width);
}

fn write_parts<const N: usize>(parts: [(u8, u32); N], out: &mut impl Out) {
    for (mark, value) in parts {
        out.put_ascii(mark);
        out.put_padded(value.into(), 2);
    }
}

/// Writes up to the seconds, and returns the microseconds.
fn write_seconds(local: Micros, between: u8, out: &mut impl Out) -> u32 {
    let civil = Civil::from_local(local);
    write_day(civil.year, civil.month, civil.day, out);
    write_parts([(between, civil.hour), (b':', civil.minute), (b':', civil.second)], out);
    civil.micro
}

/// As a cast to STRING: `2026-03-01 12:00:00.25`. For a TIMESTAMP_NTZ, pass UTC.
pub fn write_timestamp(instant: Micros, zone: Zone, out: &mut impl Out) {
    let micro = write_seconds(zone.to_local(instant), b' ', out);
    crate::display::write_fraction(micro.into(), out);
}

/// As JSON and CSV write a TIMESTAMP_NTZ: `2026-03-01T12:00:00.250`.
pub fn write_iso_local(local: Micros, out: &mut impl Out) {
    let micro = write_seconds(local, b'T', out);
    out.put_ascii(b'.');
    out.put_padded((micro / 1000).into(), 3);
}

/// As JSON and CSV write a TIMESTAMP: `2026-03-01T12:00:00.250Z`.
pub fn write_iso(instant: Micros, zone: Zone, out: &mut impl Out) {
    let offset = zone.offset_at(instant);
    write_iso_local(instant.saturating_add(Micros::from(offset) * SECOND), out);
    let (sign, size) = (if offset < 0 { b'-' } else { b'+' }, offset.unsigned_abs());
    match offset {
        0 => out.put_ascii(b'Z'),
        _ => write_parts([(sign, size / 3600), (b':', size / 60 % 60)], out),
    }
    // Local mean times have seconds, without which the text would name another instant.
    if !size.is_multiple_of(60) {
        write_parts([(b':', size % 60)], out);
    }
}
