//! Keyed state: row codec, key groups, spilling and the changelog.
//!
//! A key belongs to one of [`KEY_GROUPS`] groups, by a hash that never changes. Each operator has
//! its own [`Table`]s in each group, small enough to stay in the processor's cache while a group's
//! rows are processed. A [`Shard`] is a range of groups and belongs to one thread, so parallelism
//! can change at any restart. The durable copy is the files that a [`Manifest`] lists.

mod arena;
mod budget;
mod changelog;
pub mod codec;
mod disk;
mod index;
mod key;
mod layout;
mod manifest;
mod memory;
mod shard;
mod table;
#[cfg(test)]
mod tests;

pub use arena::Entry;
pub use budget::Budget;
pub use key::{Key, KeyHash};
pub use layout::{Layout, Scans, StoredTable};
pub use manifest::{Manifest, ShardReport};
pub use shard::{Destination, OperatorState, Shard, Spill, Usage};
pub use table::Table;
use wasmill_model::time::Micros;

pub const KEY_GROUPS: usize = 128;

/// The expiry of an entry that stays until it is removed.
pub const NEVER: Micros = Micros::MAX;

/// Part of the stored format: changing it would misplace every stored key.
#[inline]
pub fn key_group(key: &[u8]) -> usize {
    (twox_hash::XxHash3_64::oneshot(key) >> 57) as usize
}

/// The key groups of one shard among `shards`.
pub fn groups_of(shard: usize, shards: usize) -> std::ops::Range<usize> {
    shard * KEY_GROUPS / shards..(shard + 1) * KEY_GROUPS / shards
}
