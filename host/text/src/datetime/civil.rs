//! Between days since 1970 and years, months and days.

use wasmill_model::time::Micros;

pub const SECOND: Micros = 1_000_000;
pub const MINUTE: Micros = 60 * SECOND;
pub const HOUR: Micros = 60 * MINUTE;
pub const DAY: Micros = 24 * HOUR;

/// The calendar repeats every 400 years. Counting years from March puts the leap day last.
const DAYS_IN_ERA: i64 = 146_097;
const MARCH_OF_YEAR_0_TO_1970: i64 = 719_468;

pub fn is_leap_year(year: i32) -> bool {
    year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)
}

/// Months count from 1.
#[inline]
pub fn days_in_month(year: i32, month: u32) -> u32 {
    match month {
        2 => 28 + u32::from(is_leap_year(year)),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

/// `None` if there is no such day, or it does not fit a DATE.
#[inline]
pub fn days_from_civil(year: i32, month: u32, day: u32) -> Option<i32> {
    if !(1..=12).contains(&month) || day == 0 || day > days_in_month(year, month) {
        return None;
    }
    let year = i64::from(year) - i64::from(month <= 2);
    let (era, year) = (year.div_euclid(400), year.rem_euclid(400) as u32);
    let in_year = (153 * ((month + 9) % 12) + 2) / 5 + day - 1;
    let in_era = year * 365 + year / 4 - year / 100 + in_year;
    (era * DAYS_IN_ERA + i64::from(in_era) - MARCH_OF_YEAR_0_TO_1970).try_into().ok()
}

/// Year, month and day.
#[inline]
pub fn civil_from_days(days: i32) -> (i32, u32, u32) {
    let days = i64::from(days) + MARCH_OF_YEAR_0_TO_1970;
    let (era, in_era) = (days.div_euclid(DAYS_IN_ERA) as i32, days.rem_euclid(DAYS_IN_ERA) as u32);
    let year = (in_era - in_era / 1460 + in_era / 36_524 - in_era / 146_096) / 365;
    let in_year = in_era - (year * 365 + year / 4 - year / 100);
    let from_march = (5 * in_year + 2) / 153;
    let month = (from_march + 2) % 12 + 1;
    (era * 400 + year as i32 + i32::from(month <= 2), month, in_year - (153 * from_march + 2) / 5 + 1)
}

/// Monday is 1 and Sunday 7.
pub fn iso_weekday(days: i32) -> u32 {
    (i64::from(days) + 3).rem_euclid(7) as u32 + 1
}

/// From 1.
pub fn day_of_year(days: i32) -> u32 {
    let (year, month, day) = civil_from_days(days);
    (1..month).map(|month| days_in_month(year, month)).sum::<u32>() + day
}

/// What a calendar and a clock show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Civil {
    pub year: i32,
    pub month: u32,
    pub day: u32,
    pub hour: u32,
    pub minute: u32,
    pub second: u32,
    pub micro: u32,
}

impl Civil {
    pub const EPOCH: Self = Self { year: 1970, month: 1, day: 1, hour: 0, minute: 0, second: 0, micro: 0 };

    #[inline]
    pub fn from_local(local: Micros) -> Self {
        let (year, month, day) = civil_from_days(local.div_euclid(DAY) as i32);
        let time = local.rem_euclid(DAY);
        let (seconds, micro) = ((time / SECOND) as u32, (time % SECOND) as u32);
        Self {
            year,
            month,
            day,
            hour: seconds / 3600,
            minute: seconds / 60 % 60,
            second: seconds % 60,
            micro,
        }
    }

    /// `None` if a part is out of range.
    #[inline]
    pub fn to_local(self) -> Option<Micros> {
        if self.hour > 23 || self.minute > 59 || self.second > 59 || self.micro > 999_999 {
            return None;
        }
        let days = days_from_civil(self.year, self.month, self.day)?;
        let seconds = Micros::from(self.hour * 3600 + self.minute * 60 + self.second);
        Micros::from(days).checked_mul(DAY)?.checked_add(seconds * SECOND + Micros::from(self.micro))
    }
}
