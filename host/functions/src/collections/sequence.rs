//! `sequence`, over integers, dates and timestamps.

use arrow::datatypes::DataType;
use wasmill_expr::{
    Builder, Expr,
    coerce::{common_type_of, is_datetime, wrong_type},
    interval::{self, advance},
};
use wasmill_model::{Error, Result, Zone, types};
use wasmill_text::datetime::DAY;

use super::shape_rows;
use crate::{limits::check_elements, site::Site};

pub(super) fn bind(site: Site) -> Result<Expr> {
    let element = common_type_of(site.name, [&site.data_type(0), &site.data_type(1)])?;
    let is_time = is_datetime(&element);
    let site = match site.arguments.get(2).map(Expr::data_type) {
        None | Some(DataType::Duration(_) | DataType::Interval(_)) if is_time => {
            site.cast(0, &element)?.cast(1, &element)?
        }
        Some(other) if is_time => {
            return Err(wrong_type("the step of a sequence of times", "an interval", other));
        }
        _ => site.unify()?,
    };
    let element = site.data_type(0);
    if !is_time && !element.is_integer() {
        return Err(wrong_type(site.name, "integers, dates or timestamps", &element));
    }
    let zone = if element == types::timestamp() { site.zone } else { Zone::UTC };
    let unit = if element == DataType::Date32 { DAY } else { 1 };
    site.columns(types::list(element.clone()), move |args| {
        let mut values = Builder::new(&element, args.rows);
        let shape = shape_rows(args, args.nulls(), &mut |r| {
            let (start, stop) = (r.int(0).saturating_mul(unit), r.int(1).saturating_mul(unit));
            let towards = if start <= stop { 1 } else { -1 };
            let (months, days, exact) = match (is_time, r.count() > 2) {
                (true, true) => interval::parts(r, 2),
                (true, false) => (0, towards, 0),
                (false, _) => (0, 0, r.int_or(2, towards)),
            };
            let roughly = (i128::from(months) * 28 + i128::from(days)) * i128::from(DAY) + i128::from(exact);
            let distance = i128::from(stop) - i128::from(start);
            if distance != 0 && distance.signum() != roughly.signum() {
                return Err(Error::data(
                    "the step does not lead from the start to the stop; change its sign",
                ));
            }
            let most = distance.checked_div(roughly).unwrap_or(0).min(i32::MAX.into()) as i64 + 1;
            check_elements(values.rows() + most as usize)?;
            // Clock changes can make room for one more step than the estimate.
            let steps = 0..most + i64::from(roughly != 0);
            let all = steps.map_while(|i| advance(start, months * i, days * i, exact.checked_mul(i)?, zone));
            for value in all.take_while(|value| if roughly < 0 { *value >= stop } else { *value <= stop }) {
                values.push(value.div_euclid(unit).into())?;
            }
            Ok(Some(values.rows()))
        })?;
        shape.list(values.finish()?)
    })
}
