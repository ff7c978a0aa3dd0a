//! Which files can hold some keys, going by partition values and statistics.

use std::{collections::HashMap, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, AsArray, StringArray},
    datatypes::{DataType, TimestampMicrosecondType},
};
use serde::Deserialize;
use serde_json::value::RawValue;
use wasmill_expr::{CastMode, cast_array, order::KeyEncoder};
use wasmill_model::{Result, Zone};

use crate::{layout::Layout, log::DataFile};

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Stats<'a> {
    #[serde(borrow)]
    min_values: Values<'a>,
    #[serde(borrow)]
    max_values: Values<'a>,
}

type Values<'a> = HashMap<String, &'a RawValue>;

/// For each file, false if in some key column none of the keys' values lies within its bounds.
pub fn may_hold(
    layout: &Layout,
    files: &[&DataFile],
    keys: &[(usize, &ArrayRef)],
    zone: Zone,
) -> Result<Vec<bool>> {
    let stats = files.iter().map(|file| serde_json::from_str(file.stats.as_deref()?).ok());
    let stats: Vec<Stats> = stats.map(Option::unwrap_or_default).collect();
    let mut verdicts = vec![true; files.len()];
    for (column, values) in keys {
        let (name, data_type) = (layout.physical[*column].name(), values.data_type());
        let (low, high) = if layout.partitions.contains(column) {
            let texts = files.iter().map(|file| file.partition_value(name).flatten());
            let own = layout.parse_values(*column, texts.collect(), zone)?;
            (own.clone(), own)
        } else if is_exact(data_type) {
            let (low, high) =
                (stats.iter().map(|own| &own.min_values), stats.iter().map(|own| &own.max_values));
            (parse(low, name, data_type)?, loosen(parse(high, name, data_type)?))
        } else {
            continue;
        };
        let encoder = KeyEncoder::new(data_type)?;
        let (encoded, lows, highs) = (encoder.encode(values)?, encoder.encode(&low)?, encoder.encode(&high)?);
        let mut sorted: Vec<_> = encoded.iter().collect();
        sorted.sort_unstable();
        for (file, verdict) in
            verdicts.iter_mut().enumerate().filter(|(file, _)| low.is_valid(*file) && high.is_valid(*file))
        {
            let first = sorted.get(sorted.partition_point(|key| *key < lows.row(file)));
            *verdict &= first.is_some_and(|key| *key <= highs.row(file));
        }
    }
    Ok(verdicts)
}

/// Writers leave NaN out of their bounds, and some round a decimal to a DOUBLE.
fn is_exact(data_type: &DataType) -> bool {
    use DataType::*;
    data_type.is_integer() || matches!(data_type, Utf8 | Date32 | Timestamp(..) | Decimal128(..=15, _))
}

/// NULL where there is no bound, or none that can be read.
fn parse<'a>(
    all: impl Iterator<Item = &'a Values<'a>>,
    name: &str,
    data_type: &DataType,
) -> Result<ArrayRef> {
    let text = |values: &Values| {
        let json = values.get(name)?.get();
        serde_json::from_str(json).unwrap_or_else(|_| Some(json.to_owned()))
    };
    cast_array(
        &(Arc::new(all.map(text).collect::<StringArray>()) as ArrayRef),
        data_type,
        CastMode::Try,
        Zone::UTC,
    )
}

/// An upper bound may have been cut: a time to milliseconds, and a string to its start.
fn loosen(high: ArrayRef) -> ArrayRef {
    match high.data_type() {
        DataType::Timestamp(..) => {
            let times = high.as_primitive::<TimestampMicrosecondType>();
            let later = times.unary::<_, TimestampMicrosecondType>(|time| time.saturating_add(999));
            Arc::new(later.with_data_type(high.data_type().clone()))
        }
        DataType::Utf8 => {
            // Spark marks a cut with a character that it takes for the highest, and that is not.
            let open = |text: &str| format!("{}{}", text.trim_end_matches(['\u{7f}', '\u{fffd}']), char::MAX);
            Arc::new(high.as_string::<i32>().iter().map(|text| text.map(open)).collect::<StringArray>())
        }
        _ => high,
    }
}
