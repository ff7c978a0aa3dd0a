//! approx_count_distinct: HyperLogLog with Spark's hash and number of registers.
//!
//! Small and large counts are therefore Spark's. In between, where Spark corrects a bias from tables,
//! this uses the estimator of Ertl (2017), which needs none.

use arrow::datatypes::DataType;
use wasmill_model::{Error, Result, refuse};

use super::{
    Aggregate,
    cells::{self, Cell},
};
use crate::{
    Builder, hash,
    kernel::{Row, ok},
};

/// The count up to which empty registers are the better guide, for 4 to 18 index bits (Heule et al.).
const SMALL_COUNT: [f64; 15] =
    [10.0, 20.0, 40.0, 80.0, 220.0, 400.0, 900.0, 1800.0, 3100.0, 6500.0, 11500.0, 2e4, 5e4, 1.2e5, 3.5e5];

pub(super) fn aggregate(deviation: f64) -> Result<Aggregate> {
    let bits = (2.0 * (1.106 / deviation).log2()).ceil();
    if !(4.0..=18.0).contains(&bits) {
        refuse!("approx_count_distinct needs a relative deviation from 0.0022 to 0.39, not {deviation}");
    }
    let sketch = cells::aggregate(
        Sketch { bits: bits as u32, registers: Vec::new() },
        &["registers"],
        DataType::Binary,
    );
    Ok(sketch.answered_by(&format!("approx_count_distinct in {bits} bits"), DataType::Int64, |args| {
        args.map(&mut |row| ok(estimate(row.bytes(0)).round() as i64))
    }))
}

/// A byte for each register, or nothing before the first value.
#[derive(Clone)]
struct Sketch {
    bits: u32,
    registers: Vec<u8>,
}

impl Cell for Sketch {
    fn add(&mut self, arguments: Row) {
        let hash = hash::value(hash::xxhash64, &arguments.readers[0], arguments.index, hash::SEED) as u64;
        self.registers.resize(1 << self.bits, 0);
        let register = &mut self.registers[(hash >> (64 - self.bits)) as usize];
        *register = (*register).max((hash << self.bits | 1 << (self.bits - 1)).leading_zeros() as u8 + 1);
    }

    fn merge(&mut self, state: Row) -> Result<()> {
        let stored = state.bytes(0);
        if stored.is_empty() {
            return Ok(());
        } else if stored.len() != 1 << self.bits {
            return Err(Error::invalid("approx_count_distinct has state for another deviation; restore it"));
        }
        self.registers.resize(stored.len(), 0);
        self.registers.iter_mut().zip(stored).for_each(|(own, other)| *own = (*own).max(*other));
        Ok(())
    }

    fn write(self, state: &mut [Builder]) -> Result<()> {
        state[0].push(self.registers.into())
    }
}

fn estimate(registers: &[u8]) -> f64 {
    let Some(bits) = registers.len().checked_ilog2() else { return 0.0 };
    let (size, empty) = (registers.len() as f64, registers.iter().filter(|r| **r == 0).count() as f64);
    let by_empties = size * (size / empty).ln();
    if by_empties <= SMALL_COUNT[bits as usize - 4] {
        return by_empties;
    }
    let filled: f64 = registers.iter().filter(|r| **r > 0).map(|r| 0.5f64.powi((*r).into())).sum();
    let alpha = match bits {
        4 => 0.673,
        5 => 0.697,
        6 => 0.709,
        _ => 0.7213 / (1.0 + 1.079 / size),
    };
    let plain = alpha * size * size / (filled + empty);
    if plain >= 5.0 * size {
        return plain;
    }
    let share = empty / size;
    let sigma = share + (1..30).map(|k| share.powi(1 << k) * 2f64.powi(k - 1)).sum::<f64>();
    alpha * size * size / (filled + size * sigma)
}
