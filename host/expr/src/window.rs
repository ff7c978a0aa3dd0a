//! The time windows that a row falls in. Windows count from 1970 in UTC, whatever the time zone.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, DurationMicrosecondArray, Int64Array, make_array},
    buffer::{NullBuffer, OffsetBuffer, ScalarBuffer},
    datatypes::DataType,
};
use hashbrown::HashMap;
use wasmill_model::{Error, Result, time::Micros, types};

use crate::{
    Call, Expr, Operation,
    nested::{self, Shape},
};

const SLIDING: &str = "windows";

const MAKERS: [&str; 4] = ["window", "windows", "session_window", "window_time"];

/// The time or window that `expr` makes a window or a window's time of.
pub fn source(expr: &Expr) -> Option<&Expr> {
    match expr {
        Expr::Call(Call { operation: Operation::Function(name), arguments, .. })
            if MAKERS.contains(&&**name) =>
        {
            arguments.first()
        }
        _ => None,
    }
}

fn values(array: &ArrayRef) -> ScalarBuffer<Micros> {
    let data = array.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

fn column(values: ScalarBuffer<Micros>, nulls: Option<NullBuffer>, data_type: &DataType) -> Result<ArrayRef> {
    let data = Int64Array::new(values, nulls).into_data().into_builder();
    Ok(make_array(data.data_type(data_type.clone()).build()?))
}

fn spans(bounds: [ScalarBuffer<Micros>; 2], nulls: Option<NullBuffer>, time: &DataType) -> Result<ArrayRef> {
    let rows = bounds[0].len();
    let columns =
        bounds.into_iter().map(|bound| column(bound, nulls.clone(), time)).collect::<Result<_>>()?;
    nested::record(&types::window(time.clone()), columns, nulls, rows)
}

fn of_size(
    starts: Vec<Micros>,
    size: Micros,
    nulls: Option<NullBuffer>,
    time: &DataType,
) -> Result<ArrayRef> {
    let ends = starts.iter().map(|start| start.saturating_add(size)).collect();
    spans([starts.into(), ends], nulls, time)
}

/// The start of the last window that begins at or before `time`.
#[inline]
fn last_start(time: Micros, slide: Micros, offset: Micros) -> Micros {
    time.saturating_sub(time.saturating_sub(offset).rem_euclid(slide))
}

/// [`last_start`] for one row after another. Neighbours mostly share it, which spares the division.
fn last_starts(slide: Micros, offset: Micros) -> impl FnMut(Micros) -> Micros {
    let mut start = last_start(0, slide, offset);
    move |time| {
        if !(start..start.saturating_add(slide)).contains(&time) {
            start = last_start(time, slide, offset);
        }
        start
    }
}

/// NULL for a NULL time. `size` must be positive.
pub fn tumbling(time: Expr, size: Micros, offset: Micros) -> Expr {
    let data_type = types::window(time.data_type().clone());
    let call = Call::new("window", vec![time, length(size), length(offset)], data_type, move |args| {
        let times = &args.columns[0];
        let starts = values(times).iter().copied().map(last_starts(size, offset)).collect();
        of_size(starts, size, times.nulls().cloned(), times.data_type())
    });
    call.fold()
}

/// An array of windows, which is empty for a NULL time. `slide` must be positive.
pub fn sliding(time: Expr, size: Micros, slide: Micros, offset: Micros) -> Expr {
    let data_type = types::list(types::window(time.data_type().clone()));
    let arguments = vec![time, length(size), length(slide), length(offset)];
    let call = Call::new(SLIDING, arguments, data_type, move |args| {
        let times = &args.columns[0];
        let most = times.len().saturating_mul((size / slide) as usize + 1);
        nested::offset(most)?;
        let (mut starts, mut counts) = (Vec::with_capacity(most), Vec::with_capacity(times.len()));
        let (mut last_of, nulls) = (last_starts(slide, offset), times.nulls());
        for (row, time) in values(times).iter().enumerate() {
            let (before, last) = (starts.len(), last_of(*time));
            if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
                let earlier = std::iter::successors(Some(last), |start| start.checked_sub(slide));
                starts.extend(earlier.take_while(|start| start.saturating_add(size) > *time));
            }
            counts.push(starts.len() - before);
        }
        Shape { offsets: OffsetBuffer::from_lengths(counts), nulls: None }.list(of_size(
            starts,
            size,
            None,
            times.data_type(),
        )?)
    });
    call.fold()
}

/// Whether it is a call of [`sliding`].
pub fn is_sliding(expr: &Expr) -> bool {
    matches!(expr, Expr::Call(Call { operation: Operation::Function(name), .. }) if &**name == SLIDING)
}

/// From a time to that time plus a day-time interval. NULL unless the interval is positive.
pub fn session(time: Expr, gap: Expr) -> Expr {
    let data_type = types::window(time.data_type().clone());
    let call = Call::new("session_window", vec![time, gap], data_type, |args| {
        let (starts, gaps) = (values(&args.full(0)?), values(&args.full(1)?));
        let ends = starts.iter().zip(&gaps).map(|(start, gap)| start.saturating_add(*gap)).collect();
        let positive = NullBuffer::from_iter(gaps.iter().map(|gap| *gap > 0));
        let nulls = NullBuffer::union(args.nulls().as_ref(), Some(&positive));
        spans([starts, ends], nulls.filter(|nulls| nulls.null_count() > 0), args.columns[0].data_type())
    });
    call.fold()
}

/// `window_time`: the last microsecond of a window.
pub fn last_instant(window: Expr) -> Result<Expr> {
    let data_type = crate::ops::field_at(window.clone(), 1)?.data_type().clone();
    let call = Call::new("window_time", vec![window], data_type, |args| {
        let ends = nested::field(&args.columns[0], 1)?;
        column(
            values(&ends).iter().map(|end| end.saturating_sub(1)).collect(),
            ends.nulls().cloned(),
            args.data_type(),
        )
    });
    Ok(call.fold())
}

/// Reads each row's text as a day-time interval. Each distinct text of a batch is parsed once.
pub fn length_of(text: Expr, parse: fn(&str) -> Option<Micros>) -> Expr {
    let call = Call::new("interval", vec![text], types::DAY_TIME_INTERVAL, move |args| {
        let (texts, mut known) = (args.columns[0].as_string::<i32>(), HashMap::new());
        args.map(&mut |row| {
            let text = texts.value(row.position(0));
            let length = known.entry(text).or_insert_with(|| parse(text)).map(Into::into);
            length.ok_or_else(|| Error::data("this is not a length of time; write it like '5 minutes'"))
        })
    });
    call.fold()
}

/// A constant day-time interval.
pub fn length(micros: Micros) -> Expr {
    Expr::literal(Arc::new(DurationMicrosecondArray::from(vec![micros])))
}
