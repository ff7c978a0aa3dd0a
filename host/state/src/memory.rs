//! The entries of one table that are in memory.
//!
//! Entries lie in an arena, and are found through a hash index, a time index, and whatever the
//! table's [`Scans`] need. Removal only marks an entry. If the arena does not shed its dead by itself,
//! it is rebuilt when most of it is dead, which costs a constant for each removal.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
};

use wasmill_model::{Result, time::Micros};

use crate::{
    Entry, Key, KeyHash, NEVER, Scans,
    arena::{Arena, DIRTY, FRESH, NOTED, Slot},
    index::Index,
};

/// The time index has a bucket for about each second.
const BUCKET_BITS: u32 = 20;
const SORTED_KEY_OVERHEAD: usize = 40;
/// Removing this share of the entries one by one costs more than going through the whole index.
const BULK_SHARE: usize = 8;
/// An index with this many bytes for each entry is left over from a time when there were far more.
const SPARSE: usize = 256;

/// May list entries that have died or moved on; they are dropped when it is next looked at.
struct Bucket {
    earliest: Micros,
    slots: Vec<Slot>,
}

/// A slot is good until the next insertion.
#[derive(Default)]
pub(crate) struct Memory {
    pub scans: Scans,
    arena: Arena,
    /// For [`Scans::Families`] it is built when a whole key is first looked for, which an inner join never does.
    index: Index,
    lacks_index: bool,
    len: usize,
    /// For [`Scans::Ranges`].
    sorted: BTreeSet<Box<[u8]>>,
    /// For [`Scans::Families`], each one's newest entry, from which links lead to the others. Dead
    /// entries stay linked until a scan meets them.
    heads: Index,
    times: BTreeMap<i64, Bucket>,
    timed: usize,
    dirty: Vec<Slot>,
    noted: Vec<Slot>,
    key_bytes: usize,
    payload_bytes: usize,
}

impl Memory {
    pub fn new(scans: Scans) -> Self {
        let has_families = matches!(scans, Scans::Families { .. });
        Self { scans, arena: Arena::new(has_families), lacks_index: has_families, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The bytes of the live keys and values.
    pub fn payload_bytes(&self) -> usize {
        self.payload_bytes
    }

    pub fn allocated_bytes(&self) -> usize {
        let sorted =
            if self.sorted.is_empty() { 0 } else { self.key_bytes + self.len() * SORTED_KEY_OVERHEAD };
        self.arena.allocated_bytes
            + self.index.allocated_bytes()
            + self.heads.allocated_bytes()
            + (self.timed + self.dirty.capacity()) * size_of::<Slot>()
            + sorted
    }

    #[inline]
    pub fn find(&mut self, key: Key) -> Option<Slot> {
        if self.lacks_index {
            self.build_index();
        }
        self.find_indexed(key)
    }

    #[inline]
    pub fn find_indexed(&self, key: Key) -> Option<Slot> {
        self.index.find(key.hash, |slot| key.is(self.arena.key(slot)))
    }

    #[cold]
    fn build_index(&mut self) {
        (self.index, self.lacks_index) = (Index::with_capacity(self.len), false);
        for slot in self.arena.live_slots() {
            self.index.insert(Key::from(self.arena.key(slot)).hash, slot);
        }
    }

    /// Lets go of an index that may never be needed again.
    pub fn shed_index(&mut self) {
        if matches!(self.scans, Scans::Families { .. }) {
            (self.index, self.lacks_index) = (Index::default(), true);
        }
    }

    /// `hashes` are of keys, or for [`Scans::Families`] of families.
    pub fn prefetch(&self, hashes: &[KeyHash]) {
        match self.scans {
            Scans::Families { .. } => {
                let heads = self.heads.candidates(hashes);
                self.arena.prefetch(&heads);
                self.arena.prefetch(&Vec::from_iter(heads.iter().filter_map(|head| self.arena.link(*head))));
                self.index.expect(hashes.len());
            }
            _ => self.arena.prefetch(&self.index.candidates(hashes)),
        }
    }

    #[inline]
    pub fn entry(&self, slot: Slot) -> Entry<'_> {
        self.arena.entry(slot)
    }

    #[inline]
    pub fn flags(&self, slot: Slot) -> u8 {
        self.arena.flags(slot)
    }

    /// The key must be absent.
    #[inline]
    pub fn insert(&mut self, hash: KeyHash, entry: Entry, flags: u8) -> Result<Slot> {
        if self.scans == Scans::Ranges {
            self.sorted.insert(entry.key.into());
        }
        if self.arena.needs_page(entry, 0) {
            self.tidy()?;
        }
        self.place(hash, entry, 0, flags)
    }

    #[inline]
    fn place(&mut self, hash: KeyHash, entry: Entry, spare: usize, flags: u8) -> Result<Slot> {
        let slot = self.arena.append(entry, spare, flags)?;
        self.len += 1;
        if !self.lacks_index {
            self.index.insert(hash, slot);
        }
        if let Scans::Families { suffix } = self.scans {
            let family = Key::from(&entry.key[..entry.key.len() - suffix]);
            let earlier = self.head_mut(family, suffix).map(|head| std::mem::replace(head, slot));
            if earlier.is_none() {
                self.heads.insert(family.hash, slot);
            }
            self.arena.set_link(slot, earlier);
        }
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

    #[inline]
    fn head_mut(&mut self, family: Key, suffix: usize) -> Option<&mut Slot> {
        self.heads.find_mut(family.hash, |head| {
            let key = self.arena.key(head);
            family.is(&key[..key.len() - suffix])
        })
    }

    #[inline]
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
    #[inline]
    pub fn update(&mut self, slot: Slot, hash: KeyHash, entry: Entry) -> Result<Slot> {
        let (flags, old) = (self.flags(slot), self.entry(slot));
        let (old_length, old_expiry) = (old.value.len(), old.expiry);
        if !self.arena.overwrite(slot, entry) {
            self.index.remove(hash, slot);
            self.kill(slot);
            // A value that has grown will grow again.
            return self.place(hash, entry, entry.value.len() / 2, flags | DIRTY);
        }
        self.payload_bytes = self.payload_bytes + entry.value.len() - old_length;
        self.schedule(slot, entry.expiry, old_expiry);
        if flags & DIRTY == 0 {
            *self.arena.flags_mut(slot) |= DIRTY;
            self.dirty.push(slot);
        }
        Ok(slot)
    }

    #[inline]
    pub fn note(&mut self, slot: Slot) {
        if self.flags(slot) & NOTED == 0 {
            *self.arena.flags_mut(slot) |= NOTED;
            self.noted.push(slot);
        }
    }

    pub fn take_noted(&mut self) -> impl Iterator<Item = Entry<'_>> {
        let mut noted = std::mem::take(&mut self.noted);
        self.arena.prefetch(&noted);
        noted.retain(|slot| self.arena.is_live(*slot));
        noted.iter().for_each(|slot| *self.arena.flags_mut(*slot) &= !NOTED);
        noted.into_iter().map(|slot| self.entry(slot))
    }

    pub fn remove(&mut self, hash: KeyHash, slot: Slot) {
        self.index.remove(hash, slot);
        self.unsort(slot);
        self.kill(slot);
    }

    #[inline]
    fn unsort(&mut self, slot: Slot) {
        if self.scans == Scans::Ranges {
            self.sorted.remove(self.arena.key(slot));
        }
    }

    #[inline]
    fn kill(&mut self, slot: Slot) {
        let entry = self.arena.entry(slot);
        self.len -= 1;
        self.key_bytes -= entry.key.len();
        self.payload_bytes -= entry.key.len() + entry.value.len();
        self.arena.kill(slot);
    }

    /// No entry expires before this; one may not expire as early.
    pub fn earliest(&self) -> Micros {
        self.times.first_key_value().map_or(NEVER, |(_, bucket)| bucket.earliest)
    }

    /// Removes the entries that expire at or before `through`, and returns their slots, which stay readable.
    pub fn expire(&mut self, through: Micros) -> Vec<Slot> {
        let mut expired = Vec::new();
        while let Some(first) = self.times.first_entry().filter(|first| first.get().earliest <= through) {
            let (second, mut bucket) = first.remove_entry();
            self.timed -= bucket.slots.len();
            self.arena.prefetch(&bucket.slots);
            bucket.earliest = NEVER;
            bucket.slots.retain(|&slot| {
                let expiry = if self.arena.is_live(slot) { self.arena.entry(slot).expiry } else { NEVER };
                if expiry == NEVER || expiry >> BUCKET_BITS != second {
                    return false;
                }
                if expiry <= through {
                    self.unsort(slot);
                    self.kill(slot);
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
        match expired.iter().max().filter(|_| expired.len() * BULK_SHARE >= self.index.len()) {
            Some(&last) => self.index.retain(|slot| slot > last || self.arena.is_live(slot)),
            None => expired
                .iter()
                .for_each(|slot| self.index.remove(Key::from(self.arena.key(*slot)).hash, *slot)),
        }
        expired
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.arena.live_slots().map(|slot| self.entry(slot))
    }

    /// For [`Scans::Ranges`], in the order of their keys.
    pub fn range<'a>(
        &'a self,
        from: Bound<&[u8]>,
        prefix: &'a [u8],
    ) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        let keys = self.sorted.range::<[u8], _>((from, Bound::Unbounded));
        let keys = keys.take_while(move |key| key.starts_with(prefix));
        keys.filter_map(|key| self.find_indexed(key.into())).map(|slot| self.entry(slot))
    }

    /// For [`Scans::Families`]: fills `members` with one's slots, in the order of their keys.
    #[inline]
    pub fn family(&mut self, family: Key, members: &mut Vec<Slot>) {
        members.clear();
        let Scans::Families { suffix } = self.scans else { return };
        let Some(&mut head) = self.head_mut(family, suffix) else { return };
        let (mut last, mut next) = (head, self.arena.link(head));
        members.extend(Some(head).filter(|head| self.arena.is_live(*head)));
        while let Some(slot) = next {
            next = self.arena.link(slot);
            if self.arena.is_live(slot) {
                members.push(slot);
                last = slot;
            } else {
                self.arena.set_link(last, next);
            }
        }
        if members.len() > 1 {
            members.reverse();
            members.sort_by_key(|slot| &self.arena.key(*slot)[family.bytes.len()..]);
        }
    }

    /// At least the number of changed entries.
    pub fn dirty_count(&self) -> usize {
        self.dirty.len()
    }

    pub fn changed(&self) -> impl Iterator<Item = Entry<'_>> {
        self.arena.prefetch(&self.dirty);
        self.dirty.iter().filter(|slot| self.arena.is_live(**slot)).map(|slot| self.entry(*slot))
    }

    pub fn mark_clean(&mut self) -> Result<()> {
        let floor = self.arena.floor();
        for slot in std::mem::take(&mut self.dirty).into_iter().filter(|slot| *slot >= floor) {
            *self.arena.flags_mut(slot) &= !(DIRTY | FRESH);
        }
        self.tidy()
    }

    /// Frees what has died, if need be by rebuilding the arena and the indexes.
    fn tidy(&mut self) -> Result<()> {
        if self.arena.drop_dead_pages() {
            let floor = self.arena.floor();
            self.heads.retain(|head| head >= floor);
        }
        if !self.arena.is_worn()
            && self.timed <= 4 * self.len() + 64
            && self.index.allocated_bytes().max(self.heads.allocated_bytes()) <= SPARSE * (self.len() + 64)
        {
            return Ok(());
        }
        let mut tidy = Self {
            sorted: std::mem::take(&mut self.sorted),
            index: Index::with_capacity(self.index.len()),
            lacks_index: self.lacks_index,
            ..Self::new(self.scans)
        };
        for slot in self.arena.live_slots() {
            let entry = self.entry(slot);
            tidy.place(Key::from(entry.key).hash, entry, 0, self.flags(slot))?;
        }
        *self = tidy;
        Ok(())
    }
}
