//! The aggregate functions by name, and the types that each takes.

use std::{ops::RangeInclusive, sync::Arc};

use arrow::{
    array::{AsArray, BooleanArray},
    buffer::NullBuffer,
    datatypes::DataType::{self, *},
};
use datafusion_expr::AggregateUDF;
use datafusion_functions_aggregate::{bit_and_or_xor, bool_and_or, min_max};
use wasmill_model::{Result, Zone, refuse, suggest, types};

use super::{
    Aggregate,
    bag::{self, Repeats},
    best::{self, Keep},
    delegated,
    moments::{self, Moments, Pairs},
    quantiles::{self, Fractions},
    sum::{self, Variant},
    uniques,
};
use crate::{Call, Expr, Value, coerce, interval::Span, order};

type Bound = Result<(Aggregate, Vec<Expr>)>;

/// A function's names, of which the first is kept in checkpoints, and its number of arguments.
struct Entry(&'static [&'static str], RangeInclusive<usize>, fn(Request) -> Bound);

const FUNCTIONS: &[Entry] = &[
    Entry(&["count"], 0..=usize::MAX, |r| Ok((sum::count(), r.arguments))),
    Entry(&["count_if"], 1..=1, |r| r.count_if()),
    Entry(&["sum"], 1..=1, |r| r.sum(Variant { mean: false, lenient: false })),
    Entry(&["try_sum"], 1..=1, |r| r.sum(Variant { mean: false, lenient: true })),
    Entry(&["avg", "mean"], 1..=1, |r| r.sum(Variant { mean: true, lenient: false })),
    Entry(&["try_avg"], 1..=1, |r| r.sum(Variant { mean: true, lenient: true })),
    Entry(&["min"], 1..=1, |r| r.extreme(Keep::Least, min_max::min_udaf())),
    Entry(&["max"], 1..=1, |r| r.extreme(Keep::Greatest, min_max::max_udaf())),
    Entry(&["min_by"], 2..=2, |r| r.ranked(Keep::Least)),
    Entry(&["max_by"], 2..=2, |r| r.ranked(Keep::Greatest)),
    Entry(&["first", "first_value", "any_value"], 1..=2, |r| r.by_arrival(Keep::First)),
    Entry(&["last", "last_value"], 1..=2, |r| r.by_arrival(Keep::Last)),
    Entry(&["bool_and", "every"], 1..=1, |r| r.logical(bool_and_or::bool_and_udaf())),
    Entry(&["bool_or", "any", "some"], 1..=1, |r| r.logical(bool_and_or::bool_or_udaf())),
    Entry(&["bit_and"], 1..=1, |r| r.bitwise(bit_and_or_xor::bit_and_udaf())),
    Entry(&["bit_or"], 1..=1, |r| r.bitwise(bit_and_or_xor::bit_or_udaf())),
    Entry(&["bit_xor"], 1..=1, |r| r.bitwise(bit_and_or_xor::bit_xor_udaf())),
    Entry(&["collect_list", "array_agg"], 1..=1, |r| {
        Ok((bag::aggregate(Repeats::Kept, r.input()), r.arguments))
    }),
    Entry(&["collect_set"], 1..=1, |r| Ok((bag::aggregate(Repeats::Dropped, r.ordered()?), r.arguments))),
    Entry(&["listagg", "string_agg"], 1..=2, |r| r.listagg()),
    Entry(&["mode"], 1..=2, |r| Ok((bag::mode(r.ordered()?), r.first_only()))),
    Entry(&["median"], 1..=1, |mut r| {
        r.arguments.push(Expr::double(0.5));
        r.percentile(false)
    }),
    Entry(&["percentile", "percentile_cont"], 2..=3, |r| r.percentile(false)),
    Entry(&["percentile_disc"], 2..=2, |r| r.percentile(true)),
    Entry(&["percentile_approx", "approx_percentile"], 2..=3, |r| r.percentile_approx()),
    Entry(&["approx_count_distinct"], 1..=2, |r| r.approx_count_distinct()),
    Entry(&["var_pop"], 1..=1, |r| r.of_one(2, |m| Some(m.m2 / m.n))),
    Entry(&["var_samp", "variance"], 1..=1, |r| r.of_one(2, |m| (m.n > 1.0).then(|| m.m2 / (m.n - 1.0)))),
    Entry(&["stddev_pop"], 1..=1, |r| r.of_one(2, |m| Some((m.m2 / m.n).sqrt()))),
    Entry(&["stddev_samp", "stddev", "std"], 1..=1, |r| {
        r.of_one(2, |m| (m.n > 1.0).then(|| (m.m2 / (m.n - 1.0)).sqrt()))
    }),
    Entry(&["skewness"], 1..=1, |r| {
        r.of_one(3, |m| (m.m2 != 0.0).then(|| m.n.sqrt() * m.m3 / m.m2.powi(3).sqrt()))
    }),
    Entry(&["kurtosis"], 1..=1, |r| r.of_one(4, |m| (m.m2 != 0.0).then(|| m.n * m.m4 / (m.m2 * m.m2) - 3.0))),
    Entry(&["corr"], 2..=2, |r| r.of_two(Pairs::correlation)),
    Entry(&["covar_pop"], 2..=2, |r| r.of_two(|p| Some(p.xy / p.n))),
    Entry(&["covar_samp"], 2..=2, |r| r.of_two(|p| (p.n > 1.0).then(|| p.xy / (p.n - 1.0)))),
    Entry(&["regr_count"], 2..=2, |r| Ok((sum::count(), r.doubles()?))),
    Entry(&["regr_avgy"], 2..=2, |r| r.mean_of_pairs(0)),
    Entry(&["regr_avgx"], 2..=2, |r| r.mean_of_pairs(1)),
    Entry(&["regr_sxx"], 2..=2, |r| r.of_two(|p| Some(p.xx))),
    Entry(&["regr_syy"], 2..=2, |r| r.of_two(|p| Some(p.yy))),
    Entry(&["regr_sxy"], 2..=2, |r| r.of_two(|p| Some(p.xy))),
    Entry(&["regr_slope"], 2..=2, |r| r.of_two(Pairs::slope)),
    Entry(&["regr_intercept"], 2..=2, |r| r.of_two(|p| Some(p.mean_y - p.slope()? * p.mean_x))),
    Entry(&["regr_r2"], 2..=2, |r| {
        r.of_two(|p| (p.xx != 0.0).then(|| p.correlation().map_or(1.0, |c| c * c)))
    }),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.iter().flat_map(|entry| entry.0).copied()
}

pub fn is_aggregate(name: &str) -> bool {
    names().any(|known| known.eq_ignore_ascii_case(name))
}

/// The function, and the arguments to give its accumulator. `count(*)` has no arguments.
pub fn bind(name: &str, arguments: Vec<Expr>, distinct: bool, ignore_nulls: bool, zone: Zone) -> Bound {
    let name = &name.to_ascii_lowercase();
    let Some(Entry(aliases, arity, bind)) = FUNCTIONS.iter().find(|entry| entry.0.contains(&&**name)) else {
        refuse!("there is no aggregate function `{name}`; {}", suggest::hint(name, names()));
    };
    coerce::check_arity(name, arity, arguments.len())?;
    let (mut aggregate, mut arguments) = bind(Request { name, arguments, ignore_nulls, zone })?;
    aggregate.name = aliases[0].into();
    if distinct && !["min", "max", "first", "last", "collect_set"].contains(&aliases[0]) {
        if arguments.is_empty() {
            refuse!("count(DISTINCT *) needs its columns named, as in count(DISTINCT a, b)");
        }
        arguments.iter().try_for_each(|argument| order::require_order("DISTINCT", argument.data_type()))?;
        let (outer, argument) = bag::distinct(aggregate, arguments);
        (aggregate, arguments) =
            (Aggregate { name: format!("{}_distinct", aliases[0]), ..outer }, vec![argument]);
    }
    Ok((aggregate, arguments))
}

struct Request<'a> {
    name: &'a str,
    arguments: Vec<Expr>,
    ignore_nulls: bool,
    zone: Zone,
}

impl Request<'_> {
    fn input(&self) -> &DataType {
        self.arguments[0].data_type()
    }

    fn ordered(&self) -> Result<&DataType> {
        order::require_order(self.name, self.input()).map(|()| self.input())
    }

    fn first_only(mut self) -> Vec<Expr> {
        self.arguments.truncate(1);
        self.arguments
    }

    fn as_type(&self, argument: usize, data_type: &DataType) -> Result<Expr> {
        coerce::implicit(self.name, self.arguments[argument].clone(), data_type, self.zone)
    }

    /// An optional argument, which must be a constant.
    fn setting(&self, argument: usize, data_type: &DataType) -> Result<Option<Expr>> {
        match self.arguments.get(argument) {
            Some(value) if value.as_literal().is_none() => {
                refuse!("argument {} of {} must be a constant", argument + 1, self.name)
            }
            value => value.map(|_| self.as_type(argument, data_type)).transpose(),
        }
    }

    fn doubles(&self) -> Result<Vec<Expr>> {
        (0..self.arguments.len()).map(|argument| self.as_type(argument, &Float64)).collect()
    }

    fn count_if(self) -> Bound {
        let only_true = Call::new("only_true", vec![self.as_type(0, &Boolean)?], Boolean, |args| {
            let (values, nulls) = args.columns[0].as_boolean().clone().into_parts();
            let nulls = NullBuffer::union(nulls.as_ref(), Some(&NullBuffer::new(values.clone())));
            Ok(Arc::new(BooleanArray::new(values, nulls)))
        });
        Ok((sum::count(), vec![only_true.fold()]))
    }

    fn sum(mut self, variant: Variant) -> Bound {
        let (aggregate, argument) = sum::bind(self.name, self.arguments.remove(0), variant)?;
        Ok((aggregate, vec![argument]))
    }

    fn mean_of_pairs(mut self, side: usize) -> Bound {
        let is_paired = crate::ops::is_not_null(self.arguments[1 - side].clone());
        self.arguments =
            vec![crate::ops::case(vec![(is_paired, self.arguments.remove(side))], None, self.zone)?];
        self.sum(Variant { mean: true, lenient: false })
    }

    /// DataFusion's order is Spark's except for NaN and for what is nested.
    fn extreme(self, keep: Keep, function: Arc<AggregateUDF>) -> Bound {
        match self.input() {
            Int8 | Int16 | Int32 | Int64 | Decimal128(..) | Date32 | Timestamp(..) | Utf8 | Binary => {
                Ok((delegated::aggregate(function, self.input()), self.arguments))
            }
            _ => self.ranked(keep),
        }
    }

    fn ranked(self, keep: Keep) -> Bound {
        let columns: Vec<_> = self.arguments.iter().map(|argument| argument.data_type().clone()).collect();
        order::require_order(self.name, &columns[columns.len() - 1])?;
        Ok((best::aggregate(keep, columns), self.arguments))
    }

    fn by_arrival(self, keep: Keep) -> Bound {
        let skips_nulls = self.ignore_nulls || self.setting(1, &Boolean)? == Some(Expr::boolean(true));
        let mut arguments = self.first_only();
        // A rank that is never NULL lets a NULL value win.
        arguments.extend((!skips_nulls).then(|| Expr::boolean(true)));
        Ok((best::aggregate(keep, arguments.iter().map(|a| a.data_type().clone()).collect()), arguments))
    }

    fn logical(self, function: Arc<AggregateUDF>) -> Bound {
        Ok((delegated::aggregate(function, &Boolean), vec![self.as_type(0, &Boolean)?]))
    }

    fn bitwise(self, function: Arc<AggregateUDF>) -> Bound {
        match self.input().is_integer() {
            true => Ok((delegated::aggregate(function, self.input()), self.arguments)),
            false => Err(coerce::wrong_type(self.name, "an integer", self.input())),
        }
    }

    fn listagg(self) -> Bound {
        let element = if *self.input() == Binary { Binary } else { Utf8 };
        let separator = match self.setting(1, &element)?.as_ref().and_then(Expr::constant) {
            Some(Value::Str(text)) => text.as_bytes().to_vec(),
            Some(Value::Bytes(bytes)) => bytes.into_owned(),
            _ => Vec::new(),
        };
        Ok((bag::listagg(&element, separator), vec![self.as_type(0, &element)?]))
    }

    fn fractions(&self) -> Result<Fractions> {
        let data_type =
            if self.arguments[1].data_type().is_nested() { types::list(Float64) } else { Float64 };
        Fractions::new(self.name, &self.as_type(1, &data_type)?)
    }

    /// The first argument: a number, an interval, or if allowed a date or a timestamp.
    fn measure(&self, allows_times: bool) -> Result<Expr> {
        let value = self.arguments[0].clone();
        let is_fine = Span::of(self.input()).is_some() || (allows_times && coerce::is_datetime(self.input()));
        if is_fine { Ok(value) } else { coerce::numeric(self.name, value) }
    }

    fn percentile(self, discrete: bool) -> Bound {
        let mut arguments = vec![self.measure(false)?];
        if self.arguments.len() > 2 {
            arguments.push(self.as_type(2, &Int64)?);
        }
        Ok((quantiles::exact(self.name, arguments[0].data_type(), self.fractions()?, discrete), arguments))
    }

    fn percentile_approx(self) -> Bound {
        let accuracy = self.setting(2, &Int32)?.unwrap_or_else(|| Expr::int(10_000));
        let Some(Value::Int(accuracy @ 1..)) = accuracy.constant() else {
            refuse!("{} needs an accuracy of 1 or more, not {accuracy}", self.name);
        };
        let value = self.measure(true)?;
        Ok((quantiles::approximate(value.data_type(), self.fractions()?, accuracy), vec![value]))
    }

    fn approx_count_distinct(self) -> Bound {
        let deviation = self.setting(1, &Float64)?.unwrap_or_else(|| Expr::double(0.05));
        let Some(Value::Float(deviation)) = deviation.constant() else {
            refuse!("{} needs a relative deviation such as 0.05, not {deviation}", self.name);
        };
        Ok((uniques::aggregate(deviation)?, self.first_only()))
    }

    fn of_one(self, order: usize, answer: fn(Moments) -> Option<f64>) -> Bound {
        Ok((moments::of_one(self.name, order, answer), self.doubles()?))
    }

    fn of_two(self, answer: fn(Pairs) -> Option<f64>) -> Bound {
        Ok((moments::of_two(self.name, answer), self.doubles()?))
    }
}
