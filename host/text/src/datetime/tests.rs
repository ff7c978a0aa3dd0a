use chrono::{Datelike, NaiveDate};
use wasmill_model::Zone;

use super::*;

fn shown(instant: Option<i64>) -> String {
    let mut out = String::new();
    instant.inspect(|instant| write_timestamp(*instant, Zone::UTC, &mut out));
    out
}

#[test]
fn the_calendar_agrees_with_chrono() {
    for days in (-800_000..3_000_000).step_by(97) {
        let date = NaiveDate::from_epoch_days(days).unwrap();
        assert_eq!(civil_from_days(days), (date.year(), date.month(), date.day()));
        assert_eq!(days_from_civil(date.year(), date.month(), date.day()), Some(days));
        assert_eq!(
            (iso_weekday(days), day_of_year(days)),
            (date.weekday().number_from_monday(), date.ordinal())
        );
    }
}

#[test]
fn casts_read_what_spark_reads() {
    let cases = [
        ("2026-03-01 12:30:45.123456789", "2026-03-01 12:30:45.123456"),
        ("2026-03-01T12:30:45+05:30", "2026-03-01 07:00:45"),
        ("2026-03-01T12:30:45.5-0100", "2026-03-01 13:30:45.5"),
        (" 2026-3-1 7:05 ", "2026-03-01 07:05:00"),
        ("2026-03", "2026-03-01 00:00:00"),
        ("2026-07-01 12:00:00 Europe/Paris", "2026-07-01 10:00:00"),
        ("+12026-01-01", "+12026-01-01 00:00:00"),
        ("01/03/2026", ""),
        ("2026-02-29 00:00:00", ""),
        ("2026-03-01 24:00:00", ""),
        ("2026-03-01 01:00:00 PM", ""),
        ("20260301", ""),
    ];
    for (text, expected) in cases {
        assert_eq!(shown(parse_timestamp(text, Zone::UTC)), expected, "{text}");
    }
    assert_eq!(
        ["1970-01-02Tanything", "1970", "1970-01 x", "70-01-01"].map(parse_date),
        [Some(1), Some(0), None, None]
    );
}

#[test]
fn patterns_write_as_java_does() {
    let instant = parse_timestamp("2026-03-01T00:05:09.007Z", Zone::UTC).unwrap();
    let cases = [
        ("EEE, d MMM yy", "UTC", "Sun, 1 Mar 26"),
        ("EEEE MMMM D QQQ", "UTC", "Sunday March 60 Q1"),
        ("h:mm a 'o''clock' '' SSSSSS", "UTC", "12:05 AM o'clock ' 007000"),
        ("yyyyMMdd'T'HHmmssXXX Z", "UTC", "20260301T000509Z +0000"),
        ("HH X XXX O ZZZZ z VV", "America/New_York", "19 -05 -05:00 GMT-5 GMT-05:00 EST America/New_York"),
    ];
    for (pattern, zone, expected) in cases {
        let mut out = String::new();
        Pattern::new(pattern).unwrap().format(instant, zone.parse().unwrap(), &mut out);
        assert_eq!(out, expected);
    }
}

#[test]
fn patterns_read_strictly() {
    let cases = [
        ("dd/MMM/yyyy:HH:mm:ss Z", "10/oct/2025:13:55:36 -0700", "2025-10-10 20:55:36"),
        ("M/d/yyyy h:mm a", "3/1/2026 12:05 AM", "2026-03-01 00:05:00"),
        ("yyMMdd", "991231", "2099-12-31 00:00:00"),
        ("Hmm", "905", "1970-01-01 09:05:00"),
        ("yyyy-DDD", "2024-366", "2024-12-31 00:00:00"),
        ("yyyy-MM-dd[ HH:mm:ss[.SSS]][XXX]", "2026-03-01 01:02:03.4+01:00", "2026-03-01 00:02:03.4"),
        ("yyyy-MM-dd[ HH:mm]", "2026-03-01", "2026-03-01 00:00:00"),
        ("dd.MM.yyyy", "31.02.2026", ""),
        ("dd.MM.yyyy", "1.2.2026", ""),
        ("yyyy-DDD", "2026-366", ""),
        ("HH a", "13 AM", ""),
    ];
    for (pattern, text, expected) in cases {
        assert_eq!(shown(Pattern::new(pattern).unwrap().parse(text, Zone::UTC)), expected, "{pattern}");
    }
}

#[test]
fn a_bad_pattern_says_why() {
    for (pattern, why) in
        [("YYYY", "week-based"), ("yyyy-MM-ddTHH", "single quotes"), ("ddd", "3 times"), ("'a", "closed")]
    {
        assert!(Pattern::new(pattern).unwrap_err().message.contains(why), "{pattern}");
    }
}
