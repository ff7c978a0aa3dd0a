//! The entries of one table that are in memory.
//!
//! Entries lie one after another in an arena, found through a hash index, a time index and, for an
//! ordered table, a sorted set of keys. Removal only marks an entry; the arena is rebuilt when most
//! of it is dead, which costs a constant for each removal.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::BuildHasher,
    ops::Bound,
};

use hashbrown::{DefaultHashBuilder, HashTable};
use wasmill_model::{Error, Result, time::Micros};

use crate::NEVER;

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub key: &'a [u8],
    pub value: &'a [u8],
    pub expiry: Micros,
}

/// An entry's position in the arena, in units of [`ALIGN`]. Good until the next insertion.
pub(crate) type Slot = u32;

const ALIGN: usize = 4;
/// The header holds the expiry, the key's length, the value's length, the value's room, and flags.
const KEY_LENGTH: usize = 8;
const VALUE_LENGTH: usize = 12;
const ROOM: usize = 16;
const FLAGS: usize = 20;
const HEADER: usize = 21;

const DEAD: u8 = 1;
/// Changed since the last changelog file.
pub(crate) const DIRTY: u8 = 2;
/// In no changelog file, so its removal need not be logged.
pub(crate) const FRESH: u8 = 4;
/// To be visited at the end of the step.
const NOTED: u8 = 8;

/// The time index has a bucket for about each second.
const BUCKET_BITS: u32 = 20;
const SORTED_KEY_OVERHEAD: usize = 40;

#[derive(Default)]
struct Arena(Vec<u8>);

impl Arena {
    #[inline]
    fn at(&self, slot: Slot) -> &[u8] {
        &self.0[slot as usize * ALIGN..]
    }

    #[inline]
    fn at_mut(&mut self, slot: Slot) -> &mut [u8] {
        &mut self.0[slot as usize * ALIGN..]
    }

    #[inline]
    fn number(&self, slot: Slot, field: usize) -> usize {
        u32::from_le_bytes(*self.at(slot)[field..].first_chunk().expect("a whole header")) as usize
    }

    #[inline]
    fn key(&self, slot: Slot) -> &[u8] {
        &self.at(slot)[HEADER..][..self.number(slot, KEY_LENGTH)]
    }

    #[inline]
    fn entry(&self, slot: Slot) -> Entry<'_> {
        let bytes = self.at(slot);
        let (key, rest) = bytes[HEADER..].split_at(self.number(slot, KEY_LENGTH));
        let expiry = Micros::from_le_bytes(*bytes.first_chunk().expect("a whole header"));
        Entry { key, value: &rest[..self.number(slot, VALUE_LENGTH)], expiry }
    }

    #[inline]
    fn size(&self, slot: Slot) -> usize {
        HEADER + self.number(slot, KEY_LENGTH) + self.number(slot, ROOM)
    }

    #[inline]
    fn is_live(&self, slot: Slot) -> bool {
        self.at(slot)[FLAGS] & DEAD == 0
    }

    fn live_slots(&self) -> impl Iterator<Item = Slot> {
        let within = |slot: usize| (slot * ALIGN < self.0.len()).then_some(slot as Slot);
        std::iter::successors(within(0), move |slot| within(*slot as usize + self.size(*slot) / ALIGN))
            .filter(|slot| self.is_live(*slot))
    }

    fn append(&mut self, entry: Entry, spare: usize, flags: u8) -> Result<Slot> {
        let start = self.0.len();
        let size = (HEADER + entry.key.len() + entry.value.len() + spare).next_multiple_of(ALIGN);
        if size > i32::MAX as usize || (start + size) / ALIGN > Slot::MAX as usize {
            return Err(Error::data(
                "one key's state is over 2 GiB, or one key group's over 16 GiB; keep less for each key",
            ));
        }
        let mut header = [flags; HEADER];
        header[..KEY_LENGTH].copy_from_slice(&entry.expiry.to_le_bytes());
        let room = size - HEADER - entry.key.len();
        for (field, number) in
            [(KEY_LENGTH, entry.key.len()), (VALUE_LENGTH, entry.value.len()), (ROOM, room)]
        {
            header[field..][..4].copy_from_slice(&(number as u32).to_le_bytes());
        }
        self.0.extend_from_slice(&header);
        self.0.extend_from_slice(entry.key);
        self.0.extend_from_slice(entry.value);
        self.0.resize(start + size, 0);
        Ok((start / ALIGN) as Slot)
    }
}

/// May list entries that have died or moved on; they are dropped when it is next looked at.
struct Bucket {
    earliest: Micros,
    slots: Vec<Slot>,
}

#[derive(Default)]
pub(crate) struct Memory {
    arena: Arena,
    /// With each slot its hash, so that growing the index never reads the arena.
    index: HashTable<(u32, Slot)>,
    hasher: DefaultHashBuilder,
    sorted: Option<BTreeSet<Box<[u8]>>>,
    times: BTreeMap<i64, Bucket>,
    timed: usize,
    dirty: Vec<Slot>,
    noted: Vec<Slot>,
    dead_bytes: usize,
    key_bytes: usize,
    payload_bytes: usize,
}

/// The index wants entropy in the top bits as well as the bottom ones.
fn spread(hash: u32) -> u64 {
    u64::from(hash).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl Memory {
    pub fn new(ordered: bool) -> Self {
        Self { sorted: ordered.then(BTreeSet::new), ..Self::default() }
    }

    pub fn is_ordered(&self) -> bool {
        self.sorted.is_some()
    }

    pub fn len(&self) -> usize {
        self.index.len()
    }

    /// The bytes of the live keys and values.
    pub fn payload_bytes(&self) -> usize {
        self.payload_bytes
    }

    pub fn allocated_bytes(&self) -> usize {
        let sorted = if self.is_ordered() { self.key_bytes + self.len() * SORTED_KEY_OVERHEAD } else { 0 };
        self.arena.0.capacity()
            + self.index.allocation_size()
            + (self.timed + self.dirty.capacity()) * 4
            + sorted
    }

    #[inline]
    fn hash(&self, key: &[u8]) -> u32 {
        self.hasher.hash_one(key) as u32
    }

    #[inline]
    pub fn find(&self, key: &[u8]) -> Option<Slot> {
        let hash = self.hash(key);
        let found =
            self.index.find(spread(hash), |(other, slot)| *other == hash && self.arena.key(*slot) == key);
        found.map(|(_, slot)| *slot)
    }

    #[inline]
    pub fn entry(&self, slot: Slot) -> Entry<'_> {
        self.arena.entry(slot)
    }

    #[inline]
    pub fn flags(&self, slot: Slot) -> u8 {
        self.arena.at(slot)[FLAGS]
    }

    /// The key must be absent.
    pub fn insert(&mut self, entry: Entry, flags: u8) -> Result<Slot> {
        if let Some(sorted) = &mut self.sorted {
            sorted.insert(entry.key.into());
        }
        if self.arena.0.capacity() - self.arena.0.len() < 2 * (HEADER + entry.key.len() + entry.value.len()) {
            self.tidy()?;
        }
        self.place(entry, 0, flags)
    }

    fn place(&mut self, entry: Entry, spare: usize, flags: u8) -> Result<Slot> {
        let slot = self.arena.append(entry, spare, flags)?;
        let hash = self.hash(entry.key);
        self.index.insert_unique(spread(hash), (hash, slot), |(hash, _)| spread(*hash));
        self.schedule(slot, entry.expiry, NEVER);
        if flags & DIRTY != 0 {
            self.dirty.push(slot);
        }
        if flags & NOTED != 0 {
            self.noted.push(slot);
        }
        self.key_bytes += entry.key.len();
        self.payload_bytes += entry.key.len() + entry.value.len();
        Ok(slot)
    }

    fn schedule(&mut self, slot: Slot, expiry: Micros, before: Micros) {
        if expiry == NEVER || expiry == before {
            return;
        }
        let bucket =
            self.times.entry(expiry >> BUCKET_BITS).or_insert(Bucket { earliest: expiry, slots: Vec::new() });
        bucket.earliest = bucket.earliest.min(expiry);
        if before == NEVER || before >> BUCKET_BITS != expiry >> BUCKET_BITS {
            bucket.slots.push(slot);
            self.timed += 1;
        }
    }

    /// Gives the slot's key a new value and expiry.
    pub fn update(&mut self, slot: Slot, entry: Entry) -> Result<Slot> {
        let flags = self.flags(slot);
        if entry.value.len() > self.arena.number(slot, ROOM) {
            self.unlink(slot);
            // A value that has grown will grow again.
            return self.place(entry, entry.value.len() / 2, flags | DIRTY);
        }
        let old = self.arena.entry(slot);
        self.payload_bytes = self.payload_bytes + entry.value.len() - old.value.len();
        self.schedule(slot, entry.expiry, old.expiry);
        let bytes = self.arena.at_mut(slot);
        bytes[..KEY_LENGTH].copy_from_slice(&entry.expiry.to_le_bytes());
        bytes[VALUE_LENGTH..ROOM].copy_from_slice(&(entry.value.len() as u32).to_le_bytes());
        bytes[HEADER + entry.key.len()..][..entry.value.len()].copy_from_slice(entry.value);
        bytes[FLAGS] |= DIRTY;
        if flags & DIRTY == 0 {
            self.dirty.push(slot);
        }
        Ok(slot)
    }

    pub fn note(&mut self, slot: Slot) {
        if self.flags(slot) & NOTED == 0 {
            self.arena.at_mut(slot)[FLAGS] |= NOTED;
            self.noted.push(slot);
        }
    }

    pub fn take_noted(&mut self) -> impl Iterator<Item = Entry<'_>> {
        let noted = std::mem::take(&mut self.noted);
        noted.iter().for_each(|slot| self.arena.at_mut(*slot)[FLAGS] &= !NOTED);
        noted.into_iter().filter(|slot| self.arena.is_live(*slot)).map(|slot| self.entry(slot))
    }

    /// The entry stays readable through its slot.
    pub fn remove(&mut self, slot: Slot) {
        if let Some(sorted) = &mut self.sorted {
            sorted.remove(self.arena.key(slot));
        }
        self.unlink(slot);
    }

    fn unlink(&mut self, slot: Slot) {
        let entry = self.arena.entry(slot);
        if let Ok(found) = self.index.find_entry(spread(self.hash(entry.key)), |(_, other)| *other == slot) {
            found.remove();
        }
        self.key_bytes -= entry.key.len();
        self.payload_bytes -= entry.key.len() + entry.value.len();
        self.dead_bytes += self.arena.size(slot);
        self.arena.at_mut(slot)[FLAGS] |= DEAD;
    }

    /// No entry expires before this; one may not expire as early.
    pub fn earliest(&self) -> Micros {
        self.times.first_key_value().map_or(NEVER, |(_, bucket)| bucket.earliest)
    }

    /// Removes the entries that expire at or before `through`, and returns their slots.
    pub fn expire(&mut self, through: Micros) -> Vec<Slot> {
        let mut expired = Vec::new();
        while let Some(first) = self.times.first_entry().filter(|first| first.get().earliest <= through) {
            let (second, mut bucket) = first.remove_entry();
            self.timed -= bucket.slots.len();
            bucket.earliest = NEVER;
            bucket.slots.retain(|&slot| {
                let expiry = self.arena.entry(slot).expiry;
                if !self.arena.is_live(slot) || expiry == NEVER || expiry >> BUCKET_BITS != second {
                    return false;
                }
                if expiry <= through {
                    self.remove(slot);
                    expired.push(slot);
                    return false;
                }
                bucket.earliest = bucket.earliest.min(expiry);
                true
            });
            if !bucket.slots.is_empty() {
                self.timed += bucket.slots.len();
                self.times.insert(second, bucket);
            }
        }
        expired
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.arena.live_slots().map(|slot| self.entry(slot))
    }

    /// In the order of their keys. An unordered table has none.
    pub fn range<'a>(
        &'a self,
        from: Bound<&[u8]>,
        prefix: &'a [u8],
    ) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        let keys = self.sorted.as_ref().map(|sorted| sorted.range::<[u8], _>((from, Bound::Unbounded)));
        let keys = keys.into_iter().flatten().take_while(move |key| key.starts_with(prefix));
        keys.filter_map(|key| self.find(key)).map(|slot| self.entry(slot))
    }

    /// At least the number of changed entries.
    pub fn dirty_count(&self) -> usize {
        self.dirty.len()
    }

    pub fn changed(&self) -> impl Iterator<Item = Entry<'_>> {
        self.dirty.iter().filter(|slot| self.arena.is_live(**slot)).map(|slot| self.entry(*slot))
    }

    pub fn mark_clean(&mut self) -> Result<()> {
        for slot in std::mem::take(&mut self.dirty) {
            self.arena.at_mut(slot)[FLAGS] &= !(DIRTY | FRESH);
        }
        self.tidy()
    }

    /// Rebuilds the arena and the indexes if they are mostly waste.
    fn tidy(&mut self) -> Result<()> {
        let live_bytes = self.arena.0.len() - self.dead_bytes;
        if self.dead_bytes <= live_bytes && self.timed <= 4 * self.len() + 64 {
            return Ok(());
        }
        let mut tidy = Self {
            sorted: self.sorted.take(),
            index: HashTable::with_capacity(self.len()),
            ..Self::default()
        };
        tidy.arena.0.reserve(live_bytes + live_bytes / 2);
        for slot in self.arena.live_slots() {
            tidy.place(self.entry(slot), 0, self.flags(slot))?;
        }
        *self = tidy;
        Ok(())
    }
}
