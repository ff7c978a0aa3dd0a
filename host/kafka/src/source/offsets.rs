//! Offsets by partition, as Spark writes them: `{"topic": {"0": 23, "1": 7}}`.

use std::{collections::BTreeMap, fmt, sync::Arc};

use serde_json::{Map, Value};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Partition {
    pub topic: Arc<str>,
    pub number: i32,
}

impl Partition {
    /// Its name for a watermark that follows the slowest partition.
    pub fn lane(&self) -> Arc<str> {
        format!("{}-{}", self.topic, self.number).into()
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "topic {} partition {}", self.topic, self.number)
    }
}

pub(super) type Offsets = BTreeMap<Partition, i64>;

pub(super) fn to_json<'a>(offsets: impl IntoIterator<Item = (&'a Partition, i64)>) -> Value {
    let mut topics = Map::new();
    for (partition, offset) in offsets {
        topics.entry(&*partition.topic).or_insert(Value::Null)[partition.number.to_string()] = offset.into();
    }
    topics.into()
}

pub(super) fn from_json(json: &Value) -> Option<Offsets> {
    let mut offsets = Offsets::new();
    for (topic, partitions) in json.as_object()? {
        let topic: Arc<str> = topic.as_str().into();
        for (number, offset) in partitions.as_object()? {
            let number = number.parse().ok().filter(|number| *number >= 0)?;
            offsets.insert(Partition { topic: topic.clone(), number }, offset.as_i64()?);
        }
    }
    Some(offsets)
}

/// A partition's share of `limit`, as Spark gives it: by its lag, rounded down, but at least one.
pub(super) fn share(lag: u64, total: u64, limit: u64) -> u64 {
    if total <= limit { lag } else { ((limit as f64 * (lag as f64 / total as f64)) as u64).max(1).min(lag) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_is_shared_by_lag_and_starves_no_partition() {
        assert_eq!([101, 11, 1, 0].map(|lag| share(lag, 113, 10)), [8, 1, 1, 0]);
        assert_eq!([3, 4].map(|lag| share(lag, 7, 10)), [3, 4]);
    }
}
