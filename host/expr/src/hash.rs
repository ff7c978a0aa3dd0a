//! Spark's `hash` and `xxhash64` of a value. NULL leaves the seed as it is.

use arrow::datatypes::{DataType, IntervalUnit};

use crate::Reader;

pub const SEED: i64 = 42;

/// Hashes bytes, starting from the hash of what came before.
pub type Mix = fn(&[u8], i64) -> i64;

pub fn xxhash64(bytes: &[u8], seed: i64) -> i64 {
    twox_hash::XxHash64::oneshot(seed as u64, bytes) as i64
}

/// Murmur3, except that Spark mixes each trailing byte as a whole, signed word.
pub fn murmur3(bytes: &[u8], seed: i64) -> i64 {
    let (words, tail) = bytes.as_chunks::<4>();
    let words =
        words.iter().map(|word| u32::from_le_bytes(*word)).chain(tail.iter().map(|b| *b as i8 as u32));
    let mixed = words.fold(seed as u32, |hash, word| {
        let word = word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
        (hash ^ word).rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64)
    });
    let hash = mixed ^ bytes.len() as u32;
    let hash = (hash ^ hash >> 16).wrapping_mul(0x85eb_ca6b);
    let hash = (hash ^ hash >> 13).wrapping_mul(0xc2b2_ae35);
    ((hash ^ hash >> 16) as i32).into()
}

pub fn value(mix: Mix, column: &Reader, row: usize, seed: i64) -> i64 {
    let float = || Some(column.float(row) + 0.0).filter(|x| !x.is_nan()).unwrap_or(f64::NAN);
    let children =
        |position, seed| column.children.iter().fold(seed, |seed, c| value(mix, c, position, seed));
    match column.array.data_type() {
        _ if column.is_null(row) => seed,
        DataType::Utf8 | DataType::Binary => mix(column.bytes(row), seed),
        DataType::Float32 => mix(&(float() as f32).to_le_bytes(), seed),
        DataType::Float64 => mix(&float().to_le_bytes(), seed),
        DataType::Int64
        | DataType::Timestamp(..)
        | DataType::Duration(_)
        | DataType::Decimal128(..=18, _) => mix(&(column.decimal(row) as i64).to_le_bytes(), seed),
        DataType::Decimal128(..) => {
            // The fewest big-endian bytes that keep the sign, as Java's BigInteger gives them.
            let number = column.decimal(row);
            let spare = (number.max(!number).leading_zeros() - 1) / 8;
            mix(&number.to_be_bytes()[spare as usize..], seed)
        }
        DataType::Interval(IntervalUnit::MonthDayNano) => {
            let length = column.calendar(row);
            let seed = mix(&(length.nanoseconds / 1000).to_le_bytes(), seed);
            mix(&length.months.to_le_bytes(), mix(&length.days.to_le_bytes(), seed))
        }
        DataType::List(_) | DataType::Map(..) => {
            column.items(row).fold(seed, |seed, item| children(item, seed))
        }
        DataType::Struct(_) => children(column.position(row), seed),
        _ => mix(&(column.int(row) as i32).to_le_bytes(), seed),
    }
}
