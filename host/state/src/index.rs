//! A hash index of slots. The keys stay in the arena.

use std::hint::black_box;

use hashbrown::HashTable;

use crate::{KeyHash, arena::Slot};

/// With each slot its hash, so that growing, and most misses, never read the arena.
#[derive(Default)]
pub(crate) struct Index(HashTable<(KeyHash, Slot)>);

impl Index {
    pub fn with_capacity(slots: usize) -> Self {
        Self(HashTable::with_capacity(slots))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn allocated_bytes(&self) -> usize {
        self.0.allocation_size()
    }

    #[inline]
    pub fn find(&self, hash: KeyHash, is_it: impl Fn(Slot) -> bool) -> Option<Slot> {
        self.0.find(hash.spread(), |(other, slot)| *other == hash && is_it(*slot)).map(|(_, slot)| *slot)
    }

    #[inline]
    pub fn find_mut(&mut self, hash: KeyHash, is_it: impl Fn(Slot) -> bool) -> Option<&mut Slot> {
        self.0.find_mut(hash.spread(), |(other, slot)| *other == hash && is_it(*slot)).map(|(_, slot)| slot)
    }

    #[inline]
    pub fn insert(&mut self, hash: KeyHash, slot: Slot) {
        if self.len() == self.0.capacity() {
            self.make_room();
        }
        self.0.insert_unique(hash.spread(), (hash, slot), |(hash, _)| hash.spread());
    }

    /// Removals leave marks that use up a table's room. Left to itself it would then double, and
    /// so a state of steady size would come to take more memory than it did at first.
    #[cold]
    fn make_room(&mut self) {
        let roomy = HashTable::with_capacity(self.len() + self.len() / 4 + 1);
        for (hash, slot) in std::mem::replace(&mut self.0, roomy) {
            self.0.insert_unique(hash.spread(), (hash, slot), |(hash, _)| hash.spread());
        }
    }

    #[inline]
    pub fn remove(&mut self, hash: KeyHash, slot: Slot) {
        if let Ok(found) = self.0.find_entry(hash.spread(), |(_, other)| *other == slot) {
            found.remove();
        }
    }

    pub fn retain(&mut self, stays: impl Fn(Slot) -> bool) {
        self.0.retain(|(_, slot)| stays(*slot));
    }

    /// Before so many probes that most of the index will be needed, reads it in order, which is
    /// far quicker than waiting for each part in turn.
    pub fn expect(&self, probes: usize) {
        if probes * 16 >= self.len() {
            black_box(self.0.iter().fold(0, |all, (_, slot)| all ^ slot));
        }
    }

    /// The slots that these hashes most likely lead to.
    pub fn candidates(&self, hashes: &[KeyHash]) -> Vec<Slot> {
        self.expect(hashes.len());
        hashes.iter().filter_map(|hash| self.find(*hash, |_| true)).collect()
    }
}
