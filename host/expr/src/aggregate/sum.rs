//! count, sum and avg.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, ArrowNativeTypeOp, AsArray, BooleanArray, Int64Array, PrimitiveArray},
    buffer::NullBuffer,
    datatypes::{ArrowPrimitiveType, DataType, Decimal128Type, Float64Type, Int64Type, i256},
};
use datafusion_functions_aggregate_common::aggregate::groups_accumulator::accumulate::{
    accumulate, accumulate_indices,
};
use wasmill_model::{Error, Result, Zone, types::type_name};

use super::{Aggregate, Fold};
use crate::{
    Call, CastMode, Expr, cast, coerce, decimal,
    interval::Span,
    kernel::{Args, ok},
};

/// Counts the rows in which no argument is NULL.
pub(super) fn count() -> Aggregate {
    Aggregate::new([("count", DataType::Int64)], || Ok(Box::new(Count(Vec::new()))))
}

struct Count(Vec<i64>);

impl Fold for Count {
    fn grow(&mut self, groups: usize) -> Result<()> {
        self.0.resize(groups, 0);
        Ok(())
    }

    fn update(
        &mut self,
        arguments: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
    ) -> Result<()> {
        let nulls =
            arguments.iter().fold(None, |all, a| NullBuffer::union(all.as_ref(), a.logical_nulls().as_ref()));
        accumulate_indices(groups, nulls.as_ref(), filter, |group| self.0[group] += 1);
        Ok(())
    }

    fn merge(&mut self, state: &[ArrayRef], groups: &[usize]) -> Result<()> {
        accumulate(groups, state[0].as_primitive::<Int64Type>(), None, |group, count| self.0[group] += count);
        Ok(())
    }

    fn state(self: Box<Self>) -> Result<Vec<ArrayRef>> {
        Ok(vec![Arc::new(Int64Array::from(self.0))])
    }
}

#[derive(Clone, Copy)]
pub(super) struct Variant {
    pub mean: bool,
    /// An overflow makes the answer NULL. The state shows it as a NULL sum with a count.
    pub lenient: bool,
}

impl Variant {
    fn keeps_count(self) -> bool {
        self.mean || self.lenient
    }
}

pub(super) fn bind(name: &str, value: Expr, variant: Variant) -> Result<(Aggregate, Expr)> {
    let is_interval = Span::of(value.data_type()).is_some();
    let value = if is_interval { value } else { coerce::numeric(name, value)? };
    let (total_type, answer_type) = match *value.data_type() {
        DataType::Decimal128(p, s) => {
            let (p, s) = (i32::from(p), i32::from(s));
            let answer =
                if variant.mean { decimal::bounded(p + 4, s + 4) } else { decimal::bounded(p + 10, s) };
            (decimal::bounded(decimal::MAX_PRECISION, s), answer)
        }
        ref interval if is_interval => (DataType::Int64, interval.clone()),
        ref integer if integer.is_integer() && !variant.mean => (DataType::Int64, DataType::Int64),
        _ => (DataType::Float64, DataType::Float64),
    };
    let argument = if is_interval {
        Call::new("length_of", vec![value], DataType::Int64, |args| args.map(&mut |row| ok(row.int(0))))
            .fold()
    } else if coerce::is_decimal(&total_type) {
        value
    } else {
        cast(value, &total_type, CastMode::Ansi, Zone::UTC)?
    };
    let is_answer = total_type == answer_type && !coerce::is_decimal(&total_type) && !variant.mean;
    let state = [("sum", total_type.clone()), ("count", DataType::Int64)];
    let aggregate =
        Aggregate::new(state.into_iter().take(1 + usize::from(variant.keeps_count())), move || {
            Ok(match total_type {
                DataType::Int64 => Sum::<Int64Type>::boxed(&total_type, variant),
                DataType::Float64 => Sum::<Float64Type>::boxed(&total_type, variant),
                _ => Sum::<Decimal128Type>::boxed(&total_type, variant),
            })
        });
    if is_answer {
        return Ok((aggregate, argument));
    }
    let kernel = move |args: &Args| answer(args, variant.mean);
    Ok((aggregate.answered_leniently(name, answer_type, variant.lenient, kernel), argument))
}

fn answer(args: &Args, mean: bool) -> Result<ArrayRef> {
    args.map(&mut |row| {
        let count = if mean { row.int(1) } else { 1 };
        match *args.data_type() {
            DataType::Float64 => ok(row.float(0) / count as f64),
            DataType::Decimal128(_, scale) => {
                let (total, places) = (i256::from_i128(row.decimal(0)), (scale - row.scale(0)).into());
                let quotient = decimal::scaled_quotient(total, places, count.into());
                ok(quotient.ok_or_else(|| Error::data("the mean overflows; CAST to DOUBLE"))?)
            }
            _ => ok(decimal::divide_half_up(row.decimal(0), count.into()) as i64),
        }
    })
}

struct Sum<T: ArrowPrimitiveType> {
    /// Each group's total, and how many values it has.
    cells: Vec<(T::Native, i64)>,
    overflowed: Vec<bool>,
    data_type: DataType,
    variant: Variant,
}

impl<T: ArrowPrimitiveType + Send> Sum<T> {
    fn boxed(data_type: &DataType, variant: Variant) -> Box<dyn Fold> {
        Box::new(Self { cells: Vec::new(), overflowed: Vec::new(), data_type: data_type.clone(), variant })
    }

    fn add(
        &mut self,
        values: &ArrayRef,
        groups: &[usize],
        filter: Option<&BooleanArray>,
        weight: i64,
    ) -> Result<()> {
        let mut culprits = None;
        accumulate(groups, values.as_primitive::<T>(), filter, |group, value| {
            let (total, count) = &mut self.cells[group];
            *count += weight;
            match total.add_checked(value) {
                Ok(sum) => *total = sum,
                Err(_) => (self.overflowed[group], culprits) = (true, Some([*total, value])),
            }
        });
        let Some(culprits) = culprits.filter(|_| !self.variant.lenient) else { return Ok(()) };
        let culprits = PrimitiveArray::<T>::from_iter_values(culprits).with_data_type(self.data_type.clone());
        let [total, value] = [0, 1].map(|row| crate::display::show(&culprits, row));
        Err(Error::data(format!(
            "sum: {total} + {value} overflows {}; CAST to DOUBLE, or use try_sum to get NULL",
            type_name(&self.data_type)
        )))
    }
}

impl<T: ArrowPrimitiveType + Send> Fold for Sum<T> {
    fn grow(&mut self, groups: usize) -> Result<()> {
        self.cells.resize(groups, (T::Native::ZERO, 0));
        self.overflowed.resize(groups, false);
        Ok(())
    }

    fn update(
        &mut self,
        arguments: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
    ) -> Result<()> {
        self.add(&arguments[0], groups, filter, 1)
    }

    fn merge(&mut self, state: &[ArrayRef], groups: &[usize]) -> Result<()> {
        let Some(counts) = state.get(1) else { return self.add(&state[0], groups, None, 1) };
        for (row, (group, count)) in
            groups.iter().zip(counts.as_primitive::<Int64Type>().values()).enumerate()
        {
            self.cells[*group].1 += count;
            self.overflowed[*group] |= *count > 0 && state[0].is_null(row);
        }
        self.add(&state[0], groups, None, 0)
    }

    fn state(self: Box<Self>) -> Result<Vec<ArrayRef>> {
        let known = self.cells.iter().zip(&self.overflowed).map(|((_, count), lost)| *count > 0 && !lost);
        let nulls = Some(known.collect::<NullBuffer>()).filter(|nulls| nulls.null_count() > 0);
        let totals = PrimitiveArray::<T>::new(self.cells.iter().map(|(total, _)| *total).collect(), nulls);
        let mut state: Vec<ArrayRef> = vec![Arc::new(totals.with_data_type(self.data_type))];
        if self.variant.keeps_count() {
            state.push(Arc::new(Int64Array::from_iter_values(self.cells.iter().map(|(_, count)| *count))));
        }
        Ok(state)
    }
}
