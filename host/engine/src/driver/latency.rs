//! How long rows took from reaching the query to leaving it.

use std::{collections::BTreeMap, time::Duration};

use wasmill_model::progress::Latency;

/// Buckets for each doubling, so a percentile is at most 4.5% too high.
const RESOLUTION: f64 = 16.0;

#[derive(Default)]
pub(super) struct Latencies(BTreeMap<u32, u64>);

impl Latencies {
    pub fn record(&mut self, took: Duration, rows: u64) {
        if rows > 0 {
            *self.0.entry(((took.as_secs_f64() * 1e6).log2() * RESOLUTION).ceil() as u32).or_default() +=
                rows;
        }
    }

    pub fn summary(&self) -> Option<Latency> {
        let total: u64 = self.0.values().sum();
        let percentile = |percent: u64| {
            let mut seen = 0;
            let (bucket, _) = self.0.iter().find(|(_, rows)| {
                seen += **rows;
                seen * 100 >= total * percent
            })?;
            Some((f64::from(*bucket) / RESOLUTION).exp2().round() / 1000.0)
        };
        Some(Latency {
            p50: percentile(50)?,
            p90: percentile(90)?,
            p99: percentile(99)?,
            max: percentile(100)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_weighted_by_rows() {
        let mut latencies = Latencies::default();
        assert!(latencies.summary().is_none());
        latencies.record(Duration::from_micros(1000), 98);
        latencies.record(Duration::from_micros(32_000), 2);
        let summary = latencies.summary().unwrap();
        assert_eq!((summary.p90, summary.p99), (1.024, 32.768));
    }
}
