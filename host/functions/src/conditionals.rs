//! Conditionals, predicates, and the functions that stand for a cast.

use std::cmp::Ordering;

use arrow::{
    array::{Array, ArrayRef, RecordBatch},
    compute::{interleave, nullif},
    datatypes::DataType,
};
use wasmill_expr::{
    Context, Expr, Op, Value,
    kernel::{Args, ok},
    ops, order,
};
use wasmill_model::{Error, Result, types};

use crate::{
    function::{Function, Type::*, custom, rows},
    site::Site,
};

pub(crate) const FUNCTIONS: &[Function] = &[
    custom("if", &[Any, Any, Any], |s| {
        ops::case(vec![(s.argument(0), s.argument(1))], Some(s.argument(2)), s.zone)
    }),
    custom("coalesce", &[Any, More], |s| ops::coalesce(s.arguments, s.zone)),
    custom("nvl ifnull", &[Any, Any], |s| ops::coalesce(s.arguments, s.zone)),
    custom("nvl2", &[Any, Any, Any], |s| {
        ops::case(vec![(ops::is_not_null(s.argument(0)), s.argument(1))], Some(s.argument(2)), s.zone)
    }),
    custom("nullif", &[Any, Any], null_if),
    custom("nullifzero", &[Any], |s| null_if(s.or_default(1, Expr::int(0)))),
    custom("zeroifnull", &[Any], |s| ops::coalesce(vec![s.argument(0), Expr::int(0)], s.zone)),
    custom("nanvl", &[Number, Number], |s| {
        let is_float = s.arguments.iter().all(|argument| *argument.data_type() == DataType::Float32);
        s.columns(if is_float { DataType::Float32 } else { DataType::Float64 }, |args| {
            args.map_all(&mut |r| {
                let chosen = usize::from(!r.is_null(0) && r.float(0).is_nan());
                ok((!r.is_null(chosen)).then(|| r.float(chosen)))
            })
        })
    }),
    custom("greatest", &[Any, Any, More], |s| extreme(s, Ordering::Greater)),
    custom("least", &[Any, Any, More], |s| extreme(s, Ordering::Less)),
    custom("isnull", &[Any], |s| Ok(ops::is_null(s.argument(0)))),
    custom("isnotnull", &[Any], |s| Ok(ops::is_not_null(s.argument(0)))),
    custom("isnan", &[Double], |s| {
        s.columns(DataType::Boolean, |args| args.map_all(&mut |r| ok(!r.is_null(0) && r.float(0).is_nan())))
    }),
    custom("equal_null", &[Any, Any], |s| s.operator(Op::NullSafeEq)),
    custom("not", &[Bool], |s| ops::not(s.argument(0))),
    custom("and", &[Bool, Bool], |s| s.operator(Op::And)),
    custom("or", &[Bool, Bool], |s| s.operator(Op::Or)),
    custom("in", &[Any, Any, More], |mut s| ops::in_list(s.arguments.remove(0), s.arguments, s.zone)),
    custom("between", &[Any, Any, Any], |s| {
        ops::between(s.argument(0), s.argument(1), s.argument(2), s.zone)
    }),
    custom("assert_true", &[Bool, Optional, Str], |s| {
        let message = Expr::string("the condition is not true");
        s.or_default(1, message).columns(DataType::Null, |args| {
            args.map_all(&mut |r| match r.readers[0].is_true(r.index) {
                true => Ok(Value::Null),
                false => Err(Error::data(r.str(1))),
            })
        })
    }),
    rows("raise_error", &[Str], Any, |r| Err(Error::data(r.str(0)))),
];

pub(crate) const CONVERSIONS: &[Function] = &[
    custom("boolean", &[Any], |s| s.into_cast(&DataType::Boolean)),
    custom("tinyint", &[Any], |s| s.into_cast(&DataType::Int8)),
    custom("smallint", &[Any], |s| s.into_cast(&DataType::Int16)),
    custom("int", &[Any], |s| s.into_cast(&DataType::Int32)),
    custom("bigint", &[Any], |s| s.into_cast(&DataType::Int64)),
    custom("float", &[Any], |s| s.into_cast(&DataType::Float32)),
    custom("double", &[Any], |s| s.into_cast(&DataType::Float64)),
    custom("decimal", &[Any], |s| s.into_cast(&DataType::Decimal128(10, 0))),
    custom("string", &[Any], |s| s.into_cast(&DataType::Utf8)),
    custom("binary", &[Any], |s| s.into_cast(&DataType::Binary)),
    custom("date", &[Any], |s| s.into_cast(&DataType::Date32)),
    custom("timestamp", &[Any], |s| s.into_cast(&types::timestamp())),
    custom("typeof", &[Any], |s| {
        let units = s.arguments[0].span().map(|span| format!("interval {}", span.name().to_lowercase()));
        Ok(Expr::string(&units.unwrap_or_else(|| catalog_name(&s.data_type(0)))))
    }),
];

/// Compares inside the kernel, so that the first argument is evaluated only once.
fn null_if(site: Site) -> Result<Expr> {
    let [value, other] = [0, 1].map(|argument| Expr::column(argument, site.data_type(argument)));
    let (data_type, is_equal) = (site.data_type(0), ops::binary(Op::Eq, value, other, site.zone)?);
    if data_type.is_null() {
        return Ok(site.argument(0));
    }
    site.columns(data_type, move |args| {
        let both = RecordBatch::try_from_iter(["value", "other"].into_iter().zip(args.all_full()?))?;
        Ok(nullif(both.column(0), &is_equal.evaluate_filter(&both, &mut Context::new(0))?)?)
    })
}

/// NULLs are passed over.
fn extreme(site: Site, wanted: Ordering) -> Result<Expr> {
    let site = site.unify()?.ordered()?;
    let data_type = site.data_type(0);
    site.columns(data_type, move |args: &Args| {
        args.all_full()?[1..].iter().try_fold(args.full(0)?, |best: ArrayRef, next| {
            let compare = order::comparator(next, &best)?;
            let wins = |row| next.is_valid(row) && (best.is_null(row) || compare(row, row) == wanted);
            let picks: Vec<_> = (0..args.rows).map(|row| (usize::from(wins(row)), row)).collect();
            Ok(interleave(&[&best, next], &picks)?)
        })
    })
}

/// A type as `typeof` writes it: `array<struct<Name:string>>`.
fn catalog_name(data_type: &DataType) -> String {
    match (data_type, types::map_parts(data_type)) {
        (_, Some((key, value))) => format!("map<{},{}>", catalog_name(key), catalog_name(value)),
        (DataType::List(item), _) => format!("array<{}>", catalog_name(item.data_type())),
        (DataType::Struct(fields), _) => {
            let fields: Vec<_> =
                fields.iter().map(|f| format!("{}:{}", f.name(), catalog_name(f.data_type()))).collect();
            format!("struct<{}>", fields.join(","))
        }
        _ => types::type_name(data_type).to_lowercase(),
    }
}
