//! Spark's `partitionColumn`. The bounds only set the strides: every row falls in exactly one partition.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, StringArray},
    datatypes::DataType,
};
use wasmill_expr::{CastMode, Reader, cast_array};
use wasmill_model::{
    Options, Result, Zone, refuse,
    types::{self, type_name},
};

use super::columns::Column;
use crate::names::find_column;

const MOST_PARTITIONS: u64 = 1024;

/// One condition for each partition.
pub(super) fn conditions(options: &Options, columns: &[Column], zone: Zone) -> Result<Vec<String>> {
    let count = options.positive("numPartitions")?;
    if ["partitionColumn", "lowerBound", "upperBound"].iter().all(|name| options.get(name).is_none()) {
        return Ok(vec!["true".into()]);
    }
    let names: Vec<&str> = columns.iter().map(|column| &*column.name).collect();
    let column = find_column(&names, options.require("partitionColumn")?);
    let column = &columns[column.map_err(|error| error.context("`partitionColumn`"))?];
    let Some(count @ ..=MOST_PARTITIONS) = count else {
        refuse!("`partitionColumn` needs option `numPartitions`; give 1 to {MOST_PARTITIONS}");
    };
    let (bound_type, literal): (DataType, fn(i128) -> String) = match &column.data_type {
        DataType::Date32 => (DataType::Date32, |days| format!("DATE '1970-01-01' + ({days})")),
        DataType::Timestamp(..) => {
            (types::timestamp(), |micros| format!("to_timestamp({})", micros / 1_000_000))
        }
        other if other.is_numeric() => (DataType::Int64, |number| number.to_string()),
        other => refuse!(
            "`partitionColumn` is `{}`, which is {}; name a number, a date or a timestamp",
            column.name,
            type_name(other)
        ),
    };
    let bound = |name: &str| {
        let text: ArrayRef = Arc::new(StringArray::from(vec![options.require(name)?]));
        let value = cast_array(&text, &bound_type, CastMode::Try, zone)?;
        if value.is_null(0) {
            refuse!("option `{name}` is `{}`; give a {}", options.require(name)?, type_name(&bound_type));
        }
        Ok(i128::from(Reader::new(&value).int(0)))
    };
    let (lower, upper, count) = (bound("lowerBound")?, bound("upperBound")?, i128::from(count));
    if lower > upper {
        refuse!("option `lowerBound` is above `upperBound`; swap them");
    }
    let mut cuts: Vec<String> = (1..count).map(|n| literal(lower + (upper - lower) * n / count)).collect();
    cuts.dedup();
    let (Some(first), Some(last)) = (cuts.first(), cuts.last()) else { return Ok(vec!["true".into()]) };
    let name = &column.source;
    let mut conditions = vec![format!("{name} < {first} OR {name} IS NULL")];
    conditions.extend(cuts.windows(2).map(|pair| format!("{name} >= {} AND {name} < {}", pair[0], pair[1])));
    conditions.push(format!("{name} >= {last}"));
    Ok(conditions)
}
