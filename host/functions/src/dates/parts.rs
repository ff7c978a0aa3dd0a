//! The fields of dates, timestamps and intervals.

use arrow::datatypes::DataType;
use wasmill_expr::{
    Expr, Value,
    kernel::{Row, ok},
};
use wasmill_model::{Result, refuse, types};
use wasmill_text::datetime::{DAY, HOUR, MINUTE, SECOND, civil_from_days, day_of_year, iso_weekday};

use crate::{
    Session, bind,
    function::{Function, Type::*, custom, rows},
    site::Site,
};

pub(super) const DAY_NAMES: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
const MONTH_NAMES: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

pub(crate) const FUNCTIONS: &[Function] = &[
    rows("year", &[Date], Int, |r| ok(civil_from_days(days(r)).0)),
    rows("quarter", &[Date], Int, |r| ok(civil_from_days(days(r)).1.div_ceil(3))),
    rows("month", &[Date], Int, |r| ok(civil_from_days(days(r)).1)),
    rows("monthname", &[Date], Str, |r| ok(MONTH_NAMES[civil_from_days(days(r)).1 as usize - 1])),
    rows("weekofyear", &[Date], Int, |r| ok(day_of_year(thursday(r)).div_ceil(7))),
    rows("day dayofmonth", &[Date], Int, |r| ok(civil_from_days(days(r)).2)),
    rows("dayofyear", &[Date], Int, |r| ok(day_of_year(days(r)))),
    rows("dayofweek", &[Date], Int, |r| ok(iso_weekday(days(r)) % 7 + 1)),
    rows("weekday", &[Date], Int, |r| ok(iso_weekday(days(r)) - 1)),
    rows("dayname", &[Date], Str, |r| ok(&DAY_NAMES[iso_weekday(days(r)) as usize - 1][..3])),
    rows("hour", &[Clock], Int, |r| ok(r.int(0).rem_euclid(DAY) / HOUR)),
    rows("minute", &[Clock], Int, |r| ok(r.int(0).rem_euclid(HOUR) / MINUTE)),
    rows("second", &[Clock], Int, |r| ok(r.int(0).rem_euclid(MINUTE) / SECOND)),
    custom("extract date_part datepart", &[Str, Any], extract),
];

const EXACT_SECONDS: DataType = DataType::Decimal128(8, 6);

/// Each field's own name, and then its other spellings.
const FIELDS: &[&str] = &[
    "year y years yr yrs",
    "yearofweek",
    "quarter qtr",
    "month mon mons months",
    "weekofyear week w weeks",
    "day d days",
    "dayofweek dow",
    "dayofweek_iso dow_iso",
    "dayofyear doy",
    "hour h hours hr hrs",
    "minute m min mins minutes",
    "second s sec seconds secs",
];

fn days(row: Row) -> i32 {
    row.int(0) as i32
}

/// An ISO week belongs to the year of its Thursday.
fn thursday(row: Row) -> i32 {
    days(row).saturating_add(4 - iso_weekday(days(row)) as i32)
}

fn extract(mut site: Site) -> Result<Expr> {
    if site.constant(0)? == Value::Null {
        return Ok(Expr::null(&DataType::Float64));
    }
    let given = site.constant_text(0)?.to_lowercase();
    let Some(field) = FIELDS.iter().find(|names| names.split(' ').any(|name| name == given)) else {
        refuse!(
            "there is no field `{given}`; give YEAR, QUARTER, MONTH, WEEK, DAY, DOW, DOY, HOUR, MINUTE or SECOND"
        );
    };
    site.name = field.split(' ').next().unwrap_or_default();
    site.arguments.remove(0);
    if matches!(site.data_type(0), DataType::Duration(_) | DataType::Interval(_)) {
        return of_interval(site);
    }
    match site.name {
        "yearofweek" => site.coerce(0, Date)?.rows(DataType::Int32, |r| ok(civil_from_days(thursday(r)).0)),
        "dayofweek_iso" => site.coerce(0, Date)?.rows(DataType::Int32, |r| ok(iso_weekday(days(r)))),
        "second" => {
            site.coerce(0, Clock)?.rows(EXACT_SECONDS, |r| ok(i128::from(r.int(0).rem_euclid(MINUTE))))
        }
        name => bind(name, site.arguments, &Session::new(site.zone)),
    }
}

fn of_interval(site: Site) -> Result<Expr> {
    let input = site.data_type(0);
    let (has_months, has_days) = (input != types::DAY_TIME_INTERVAL, input != types::YEAR_MONTH_INTERVAL);
    // Months, and then microseconds with a day as 24 hours.
    let lengths = move |r: Row| match (has_months, has_days) {
        (true, true) => {
            let length = r.readers[0].calendar(r.index);
            (
                length.months.into(),
                i128::from(length.days) * i128::from(DAY) + i128::from(length.nanoseconds / 1000),
            )
        }
        _ => (r.int(0), r.decimal(0)),
    };
    let count = move |r: Row, unit: i64| (lengths(r).1 / i128::from(unit)) as i64;
    match site.name {
        "year" if has_months => site.rows(DataType::Int32, move |r| ok(lengths(r).0 / 12)),
        "month" if has_months => site.rows(DataType::Int8, move |r| ok(lengths(r).0 % 12)),
        "day" if has_days => site.rows(DataType::Int32, move |r| ok(count(r, DAY))),
        "hour" if has_days => site.rows(DataType::Int8, move |r| ok(count(r, HOUR) % 24)),
        "minute" if has_days => site.rows(DataType::Int8, move |r| ok(count(r, MINUTE) % 60)),
        "second" if has_days => site.rows(EXACT_SECONDS, move |r| ok(lengths(r).1 % i128::from(MINUTE))),
        field => refuse!("{} has no field `{field}`", types::type_name(&input)),
    }
}
