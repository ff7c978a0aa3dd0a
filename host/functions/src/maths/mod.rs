//! Arithmetic and the functions of analysis.

pub(crate) mod bits;
pub(crate) mod random;
pub(crate) mod rounding;
pub(crate) mod vectors;

use std::f64::consts;

use arrow::datatypes::DataType;
use wasmill_expr::{
    Expr, Op, Value,
    kernel::{Row, ok},
    ops,
};
use wasmill_model::{Error, Result};

use crate::{
    function::{Function, Type::*, custom, rows},
    site::Site,
};

pub(crate) const FUNCTIONS: &[Function] = &[
    custom("try_add", &[Any, Any], |s| s.operator(Op::Add)),
    custom("try_subtract", &[Any, Any], |s| s.operator(Op::Subtract)),
    custom("try_multiply", &[Any, Any], |s| s.operator(Op::Multiply)),
    custom("try_divide", &[Any, Any], |s| s.operator(Op::Divide)),
    custom("mod try_mod", &[Any, Any], |s| s.operator(Op::Remainder)),
    custom("pmod", &[Any, Any], |s| s.operator(Op::PositiveRemainder)),
    custom("div", &[Any, Any], |s| s.operator(Op::IntegerDivide)),
    custom("negative", &[Any], |s| ops::negate(s.argument(0))),
    custom("positive", &[Any], |s| ops::plus(s.argument(0))),
    custom("abs", &[Any], abs),
    custom("sign signum", &[Any], |s| {
        measure(s)?
            .rows(DataType::Float64, |r| ok(if r.float(0) == 0.0 { r.float(0) } else { r.float(0).signum() }))
    }),
    custom("pi", &[], |_| Ok(Expr::double(consts::PI))),
    custom("e", &[], |_| Ok(Expr::double(consts::E))),
    rows("sqrt", &[Double], Double, |r| ok(r.float(0).sqrt())),
    rows("cbrt", &[Double], Double, |r| ok(r.float(0).cbrt())),
    rows("pow power", &[Double, Double], Double, |r| {
        // Java has no answer for these, where C says 1.
        let is_undefined = r.float(0).abs() == 1.0 && !r.float(1).is_finite();
        ok(if is_undefined { f64::NAN } else { r.float(0).powf(r.float(1)) })
    }),
    rows("exp", &[Double], Double, |r| ok(r.float(0).exp())),
    rows("expm1", &[Double], Double, |r| ok(r.float(0).exp_m1())),
    rows("ln", &[Double], Double, |r| ok(above(r.float(0), 0.0).map(f64::ln))),
    rows("log", &[Double, Optional, Double], Double, |r| {
        let ln = |argument| above(r.float(argument), 0.0).map(f64::ln);
        ok(if r.count() == 1 { ln(0) } else { ln(1).zip(ln(0)).map(|(value, base)| value / base) })
    }),
    rows("log2", &[Double], Double, |r| ok(above(r.float(0), 0.0).map(|x| x.ln() / consts::LN_2))),
    rows("log10", &[Double], Double, |r| ok(above(r.float(0), 0.0).map(f64::log10))),
    rows("log1p", &[Double], Double, |r| ok(above(r.float(0), -1.0).map(f64::ln_1p))),
    rows("hypot", &[Double, Double], Double, |r| ok(r.float(0).hypot(r.float(1)))),
    rows("sin", &[Double], Double, |r| ok(r.float(0).sin())),
    rows("cos", &[Double], Double, |r| ok(r.float(0).cos())),
    rows("tan", &[Double], Double, |r| ok(r.float(0).tan())),
    rows("csc", &[Double], Double, |r| ok(r.float(0).sin().recip())),
    rows("sec", &[Double], Double, |r| ok(r.float(0).cos().recip())),
    rows("cot", &[Double], Double, |r| ok(r.float(0).tan().recip())),
    rows("asin", &[Double], Double, |r| ok(r.float(0).asin())),
    rows("acos", &[Double], Double, |r| ok(r.float(0).acos())),
    rows("atan", &[Double], Double, |r| ok(r.float(0).atan())),
    rows("atan2", &[Double, Double], Double, |r| ok((r.float(0) + 0.0).atan2(r.float(1) + 0.0))),
    rows("sinh", &[Double], Double, |r| ok(r.float(0).sinh())),
    rows("cosh", &[Double], Double, |r| ok(r.float(0).cosh())),
    rows("tanh", &[Double], Double, |r| ok(r.float(0).tanh())),
    rows("asinh", &[Double], Double, |r| ok(r.float(0).asinh())),
    rows("acosh", &[Double], Double, |r| ok(r.float(0).acosh())),
    rows("atanh", &[Double], Double, |r| ok(r.float(0).atanh())),
    rows("degrees", &[Double], Double, |r| ok(r.float(0).to_degrees())),
    rows("radians", &[Double], Double, |r| ok(r.float(0).to_radians())),
    rows("factorial", &[Int], Long, |r| {
        ok((0..=20).contains(&r.int(0)).then(|| (1..=r.int(0)).product::<i64>()))
    }),
    rows("width_bucket", &[Double, Double, Double, Long], Long, |r| ok(width_bucket(r))),
];

/// Logarithms are NULL outside their domain.
fn above(value: f64, floor: f64) -> Option<f64> {
    (value > floor || value.is_nan()).then_some(value)
}

/// Takes a first argument that is a number or an interval.
fn measure(site: Site) -> Result<Site> {
    if wasmill_expr::interval::Span::of(&site.data_type(0)).is_some() {
        Ok(site)
    } else {
        site.coerce(0, Number)
    }
}

fn abs(site: Site) -> Result<Expr> {
    let site = measure(site)?;
    let (data_type, span) = (site.data_type(0), site.arguments[0].span());
    let call = site.rows(data_type, |r| match r.readers[0].value(r.index) {
        Some(Value::Float(value)) => ok(value.abs()),
        Some(Value::Decimal(value)) => ok(value.abs()),
        _ => ok(r.int(0).checked_abs().ok_or_else(|| Error::data("overflow; CAST to DECIMAL(20,0)"))?),
    });
    Ok(call?.with_span(span))
}

fn width_bucket(row: Row) -> Option<i64> {
    let (value, from, to, buckets) = (row.float(0), row.float(1), row.float(2), row.int(3));
    if !(1..i64::MAX).contains(&buckets)
        || value.is_nan()
        || from == to
        || !from.is_finite()
        || !to.is_finite()
    {
        return None;
    }
    let (travelled, width) = if from < to { (value - from, to - from) } else { (from - value, from - to) };
    Some(match travelled {
        _ if travelled < 0.0 => 0,
        _ if travelled >= width => buckets + 1,
        _ => (buckets as f64 * travelled / width) as i64 + 1,
    })
}
