//! Percentiles: exact ones from every distinct value, and approximate ones from a Greenwald-Khanna
//! summary, whose size grows only with the logarithm of the number of values.

use std::cmp::Ordering;

use arrow::{
    array::ArrayRef,
    buffer::{NullBuffer, OffsetBuffer},
    datatypes::DataType,
};
use wasmill_model::{Error, Result, refuse, types};

use super::{
    Aggregate,
    bag::{self, Repeats},
    cells::{self, Cell},
};
use crate::{
    Builder, Expr, Reader, Value, decimal,
    kernel::{Args, Row},
    nested::Shape,
};

/// How many values a summary takes in before it is compressed.
const BACKLOG: usize = 50_000;

/// The fractions asked for: one, or an array.
#[derive(Clone, Debug)]
pub(super) struct Fractions {
    values: Vec<f64>,
    is_array: bool,
}

impl Fractions {
    /// From a DOUBLE or an array of them.
    pub fn new(name: &str, fractions: &Expr) -> Result<Self> {
        let is_array = fractions.data_type().is_nested();
        let read = |column: &Reader, row| Some(column.float(row)).filter(|_| !column.is_null(row));
        let values: Option<Vec<f64>> =
            fractions.as_literal().map(Reader::new).and_then(|column| match is_array {
                true if !column.is_null(0) => {
                    column.items(0).map(|item| read(&column.children[0], item)).collect()
                }
                true => None,
                false => read(&column, 0).map(|value| vec![value]),
            });
        match values.filter(|values| values.iter().all(|value| (0.0..=1.0).contains(value))) {
            Some(values) => Ok(Self { values, is_array }),
            None => refuse!("{name} needs constant fractions from 0 to 1, not {fractions}"),
        }
    }

    /// Answers each group with `each`, which gives a value for each fraction or none for an empty group.
    fn answer(
        self,
        aggregate: Aggregate,
        name: &str,
        element: DataType,
        each: impl Fn(Row, &[f64]) -> Result<Option<Vec<f64>>> + Send + Sync + 'static,
    ) -> Aggregate {
        let name = format!("{name} at {:?}", self.values);
        let data_type = if self.is_array { types::list(element.clone()) } else { element.clone() };
        aggregate.answered_by(&name, data_type, move |args: &Args| -> Result<ArrayRef> {
            let readers = args.readers();
            let groups = (0..args.rows).map(|index| each(Row { readers: &readers, index }, &self.values));
            let groups: Vec<_> = groups.collect::<Result<_>>()?;
            let mut out = Builder::new(&element, args.rows);
            for group in &groups {
                match group {
                    Some(values) => {
                        values.iter().try_for_each(|value| out.push(restore(*value, &element)))?
                    }
                    None if self.is_array => {}
                    None => out.push_null(),
                }
            }
            if !self.is_array {
                return out.finish();
            }
            let offsets = OffsetBuffer::from_lengths(groups.iter().map(|g| g.as_ref().map_or(0, Vec::len)));
            let nulls: NullBuffer = groups.iter().map(Option::is_some).collect();
            Shape { offsets, nulls: Some(nulls) }.list(out.finish()?)
        })
    }
}

/// Like Spark, both kinds work on doubles.
fn restore(value: f64, data_type: &DataType) -> Value<'static> {
    match *data_type {
        DataType::Float32 | DataType::Float64 => value.into(),
        DataType::Decimal128(precision, scale) => {
            decimal::from_f64(value, precision, scale, &mut String::new()).into()
        }
        _ => (value as i64).into(),
    }
}

fn ascending(a: f64, b: f64) -> Ordering {
    a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
}

/// A discrete percentile is one of the values. A continuous one may lie between two.
pub(super) fn exact(name: &str, element: &DataType, fractions: Fractions, discrete: bool) -> Aggregate {
    let data_type = if element.is_numeric() { DataType::Float64 } else { element.clone() };
    fractions.answer(bag::aggregate(Repeats::Counted, element), name, data_type, move |row, fractions| {
        let counted =
            row.items(0).zip(row.items(1)).map(|(v, n)| (row.elements(0).float(v), row.elements(1).float(n)));
        let mut ranked: Vec<_> = counted.collect();
        ranked.sort_by(|a, b| ascending(a.0, b.0));
        let mut total = 0.0;
        for (_, count) in &mut ranked {
            total += *count;
            *count = total;
        }
        let at =
            |rank: f64| ranked[ranked.partition_point(|(_, up_to)| *up_to <= rank).min(ranked.len() - 1)].0;
        let percentile = |fraction: &f64| {
            if discrete {
                return at((fraction * total).ceil() - 1.0);
            }
            let rank = fraction * (total - 1.0);
            let (low, high) = (at(rank.floor()), at(rank.ceil()));
            if low == high { low } else { (rank.ceil() - rank) * low + (rank - rank.floor()) * high }
        };
        Ok((total > 0.0).then(|| fractions.iter().map(percentile).collect()))
    })
}

pub(super) fn approximate(element: &DataType, fractions: Fractions, accuracy: i64) -> Aggregate {
    let error = 1.0 / accuracy as f64;
    let summary = cells::aggregate(
        Summary { error, samples: Vec::new(), backlog: Vec::new() },
        &["summary"],
        DataType::Binary,
    );
    fractions.answer(
        summary,
        &format!("percentile_approx to {error}"),
        element.clone(),
        move |row, fractions| {
            let samples = decode(row.bytes(0))?;
            Ok((!samples.is_empty())
                .then(|| fractions.iter().map(|f| estimate(&samples, *f, error)).collect()))
        },
    )
}

/// Stored as three little-endian words.
#[derive(Clone, Copy)]
struct Sample {
    value: f64,
    /// How far the lowest possible rank is past that of the sample before.
    step: i64,
    /// How far the highest possible rank is past the lowest.
    doubt: i64,
}

fn decode(bytes: &[u8]) -> Result<Vec<Sample>> {
    if !bytes.len().is_multiple_of(24) {
        return Err(Error::corrupt("the state of percentile_approx is damaged"));
    }
    let sample = |[value, step, doubt]: &[[u8; 8]; 3]| Sample {
        value: f64::from_le_bytes(*value),
        step: i64::from_le_bytes(*step),
        doubt: i64::from_le_bytes(*doubt),
    };
    Ok(bytes.as_chunks().0.as_chunks().0.iter().map(sample).collect())
}

fn count(samples: &[Sample]) -> f64 {
    samples.iter().map(|sample| sample.step).sum::<i64>() as f64
}

fn estimate(samples: &[Sample], fraction: f64, error: f64) -> f64 {
    let slack = samples.iter().map(|sample| sample.step + sample.doubt).max().unwrap_or(0) / 2;
    let (rank, mut lowest) = ((fraction * count(samples)).ceil() as i64, 0);
    let close_enough = samples.iter().find(|sample| {
        lowest += sample.step;
        lowest + sample.doubt - slack <= rank && rank <= lowest + slack
    });
    match close_enough {
        _ if fraction <= error => samples[0].value,
        Some(sample) if fraction < 1.0 - error => sample.value,
        _ => samples[samples.len() - 1].value,
    }
}

#[derive(Clone)]
struct Summary {
    error: f64,
    samples: Vec<Sample>,
    backlog: Vec<f64>,
}

impl Summary {
    fn absorb_backlog(&mut self) {
        self.backlog.sort_by(|a, b| ascending(*a, *b));
        let exact: Vec<_> = self.backlog.drain(..).map(|value| Sample { value, step: 1, doubt: 0 }).collect();
        self.absorb(&exact);
    }

    fn absorb(&mut self, other: &[Sample]) {
        let own = std::mem::take(&mut self.samples);
        let (mut sides, mut merged) = ([&own[..], other], Vec::with_capacity(own.len() + other.len()));
        while sides.iter().any(|side| !side.is_empty()) {
            let side = match sides.map(<[Sample]>::first) {
                [Some(a), Some(b)] => usize::from(ascending(a.value, b.value).is_gt()),
                [first, _] => usize::from(first.is_none()),
            };
            // A sample may fall anywhere within the gap that the other side's next sample closes.
            let gap = sides[1 - side].first().map_or(0, |next| next.step + next.doubt - 1);
            merged.push(Sample { doubt: sides[side][0].doubt + gap, ..sides[side][0] });
            sides[side] = &sides[side][1..];
        }
        let widest = 2.0 * self.error * count(&merged);
        for (position, sample) in merged.into_iter().enumerate().rev() {
            match self.samples.last_mut() {
                Some(next) if position > 0 && ((sample.step + next.step + next.doubt) as f64) < widest => {
                    next.step += sample.step;
                }
                _ => self.samples.push(sample),
            }
        }
        self.samples.reverse();
    }
}

impl Cell for Summary {
    fn add(&mut self, arguments: Row) {
        self.backlog.push(arguments.float(0));
        if self.backlog.len() >= BACKLOG {
            self.absorb_backlog();
        }
    }

    fn merge(&mut self, state: Row) -> Result<()> {
        decode(state.bytes(0)).map(|samples| self.absorb(&samples))
    }

    fn write(mut self, state: &mut [Builder]) -> Result<()> {
        self.absorb_backlog();
        let words = self
            .samples
            .iter()
            .flat_map(|s| [s.value.to_le_bytes(), s.step.to_le_bytes(), s.doubt.to_le_bytes()]);
        state[0].push(words.flatten().collect::<Vec<u8>>().into())
    }
}
