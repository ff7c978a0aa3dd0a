//! A file's statistics for the log, from those in its Parquet footer.

use arrow::{
    array::{Array, ArrayRef, AsArray, Decimal128Array},
    datatypes::{DataType, Fields, Float32Type, Float64Type},
};
use parquet::file::{metadata::RowGroupMetaData, statistics::Statistics};
use serde_json::json;
use wasmill_text::datetime::{DAY, write_date, write_iso_local};

/// The years 1 to 9999, in days since 1970. Readers disagree about the spelling of others.
const PLAIN_DAYS: std::ops::RangeInclusive<i64> = -719_162..=2_932_896;

#[derive(Clone, PartialEq, PartialOrd)]
enum Bound {
    Integer(i128),
    Float(f64),
    Text(String),
}

/// Parquet leaves NaN out of its bounds, and to Spark it is the largest number.
pub fn holds_nan(values: &ArrayRef) -> bool {
    match values.data_type() {
        DataType::Float32 => values.as_primitive::<Float32Type>().values().iter().any(|x| x.is_nan()),
        DataType::Float64 => values.as_primitive::<Float64Type>().values().iter().any(|x| x.is_nan()),
        DataType::Struct(_) => values.as_struct().columns().iter().any(holds_nan),
        _ => false,
    }
}

/// `has_nan` speaks of each of `fields`. Only the first `limit` columns, nested ones counted, get statistics.
pub fn to_json(fields: &Fields, has_nan: &[bool], groups: &[RowGroupMetaData], limit: usize) -> String {
    let rows: i64 = groups.iter().map(RowGroupMetaData::num_rows).sum();
    let mut collector = Collector { groups, leaf: 0, left: limit };
    let [min, max, nulls] =
        collector.fields(fields, &|index| has_nan[index]).map(|own| own.unwrap_or("{}".into()));
    format!(r#"{{"numRecords":{rows},"minValues":{min},"maxValues":{max},"nullCount":{nulls}}}"#)
}

struct Collector<'a> {
    groups: &'a [RowGroupMetaData],
    /// The next of the file's leaf columns.
    leaf: usize,
    left: usize,
}

/// The least value, the greatest and the number of NULLs, as JSON. It is built as text because a
/// decimal may have more digits than a JSON library's numbers.
type Facts = [Option<String>; 3];

impl Collector<'_> {
    fn fields(&mut self, fields: &Fields, has_nan: &dyn Fn(usize) -> bool) -> Facts {
        let mut members: [Vec<String>; 3] = Default::default();
        for (index, field) in fields.iter().enumerate() {
            let facts = match field.data_type() {
                DataType::Struct(inner) => self.fields(inner, &|_| has_nan(index)),
                data_type => {
                    let is_wanted = self.left > 0 && !data_type.is_nested();
                    let facts = is_wanted.then(|| self.column(data_type, has_nan(index))).flatten();
                    (self.leaf, self.left) = (self.leaf + leaves(data_type), self.left.saturating_sub(1));
                    facts.unwrap_or_default()
                }
            };
            for (members, fact) in members.iter_mut().zip(facts) {
                members.extend(fact.map(|fact| format!("{}:{fact}", json!(field.name()))));
            }
        }
        members.map(|members| (!members.is_empty()).then(|| format!("{{{}}}", members.join(","))))
    }

    fn column(&self, data_type: &DataType, has_nan: bool) -> Option<Facts> {
        let (mut nulls, mut all) = (0, Vec::new());
        for group in self.groups {
            let statistics = group.column(self.leaf).statistics()?;
            nulls += statistics.null_count_opt()?;
            if statistics.null_count_opt()? < group.num_rows() as u64 {
                all.push(bounds(statistics, data_type).filter(|_| !(has_nan && data_type.is_floating())));
            }
        }
        let widest = all.into_iter().collect::<Option<Vec<_>>>().and_then(|all| {
            all.into_iter().reduce(|[a, b], [c, d]| [if c < a { c } else { a }, if d > b { d } else { b }])
        });
        let spelt =
            widest.and_then(|[min, max]| spell(min, data_type, false).zip(spell(max, data_type, true)));
        let (min, max) = spelt.unzip();
        Some([min, max, Some(nulls.to_string())])
    }
}

fn leaves(data_type: &DataType) -> usize {
    match data_type {
        DataType::Struct(fields) => fields.iter().map(|field| leaves(field.data_type())).sum(),
        DataType::List(inner) | DataType::Map(inner, _) => leaves(inner.data_type()),
        _ => 1,
    }
}

fn bounds(statistics: &Statistics, data_type: &DataType) -> Option<[Bound; 2]> {
    macro_rules! both {
        ($own:expr, $bound:expr) => {
            Some([$bound($own.min_opt()?)?, $bound($own.max_opt()?)?])
        };
    }
    // The writer shortens long strings in such a way that they stay bounds.
    let text = |own: &parquet::data_type::ByteArray| Some(Bound::Text(own.as_utf8().ok()?.into()));
    let decimal = |own: &parquet::data_type::FixedLenByteArray| {
        let (first, rest) = own.data().split_first()?;
        Some(Bound::Integer(
            rest.iter().fold((*first as i8).into(), |sum, byte| sum << 8 | i128::from(*byte)),
        ))
    };
    match (statistics, data_type) {
        (Statistics::Int32(own), _) => both!(own, |n: &i32| Some(Bound::Integer((*n).into()))),
        (Statistics::Int64(own), _) => both!(own, |n: &i64| Some(Bound::Integer((*n).into()))),
        (Statistics::Float(own), _) => both!(own, |x: &f32| Some(Bound::Float((*x).into()))),
        (Statistics::Double(own), _) => both!(own, |x: &f64| Some(Bound::Float(*x))),
        (Statistics::ByteArray(own), DataType::Utf8) => both!(own, text),
        (Statistics::FixedLenByteArray(own), DataType::Decimal128(..)) => both!(own, decimal),
        _ => None,
    }
}

fn spell(bound: Bound, data_type: &DataType, is_upper: bool) -> Option<String> {
    let number = match bound {
        Bound::Text(text) => return Some(json!(text).to_string()),
        Bound::Float(x) => return x.is_finite().then(|| json!(x).to_string()),
        Bound::Integer(number) => number,
    };
    let mut text = String::new();
    match data_type {
        DataType::Date32 => {
            write_date(PLAIN_DAYS.contains(&(number as i64)).then_some(number as i32)?, &mut text)
        }
        DataType::Timestamp(_, zone) => {
            // Times are written in milliseconds, and not every reader allows for that.
            let time = (number as i64).checked_add(if is_upper { 999 } else { 0 })?;
            write_iso_local(PLAIN_DAYS.contains(&time.div_euclid(DAY)).then_some(time)?, &mut text);
            text.extend(zone.as_ref().map(|_| 'Z'));
        }
        DataType::Decimal128(..) => {
            return Some(
                Decimal128Array::from(vec![number]).with_data_type(data_type.clone()).value_as_string(0),
            );
        }
        _ => return Some(number.to_string()),
    }
    Some(json!(text).to_string())
}
