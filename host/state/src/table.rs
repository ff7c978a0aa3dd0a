//! One operator's map from key to value, within one key group.
//!
//! An entry is either in memory or on disk, never both: touching a spilled entry moves it back.
//! The table also remembers what has changed since the last changelog file.

use std::{ops::Bound, sync::Arc};

use wasmill_model::{Result, time::Micros};

use crate::{
    Entry, Key, KeyHash, NEVER, Scans,
    arena::{DIRTY, FRESH, Slot},
    changelog::Change,
    codec::Rows,
    disk::{Disk, LONGEST_KEY, Scratch},
    memory::Memory,
};

type Visit<'a> = &'a mut dyn FnMut(Entry) -> Result<()>;

pub struct Table {
    memory: Memory,
    disk: Option<Box<Disk>>,
    removed: Rows,
    /// Scratch for a scan of a family.
    members: Vec<Slot>,
    /// One change stands for all the unchanged entries that have expired.
    expired_through: Option<Micros>,
    pub(crate) updates: u64,
    pub(crate) removals: u64,
}

impl Table {
    pub fn new(scans: Scans) -> Self {
        Self {
            memory: Memory::new(scans),
            disk: None,
            removed: Rows::default(),
            members: Vec::new(),
            expired_through: None,
            updates: 0,
            removals: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.memory.len() + self.spilled_rows()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Says that these keys, or in a table with families these families, are about to be used. The
    /// waits for memory then overlap, which otherwise take most of a large table's time.
    pub fn prefetch(&self, hashes: &[KeyHash]) {
        if hashes.len() > 1 {
            self.memory.prefetch(hashes);
        }
    }

    #[inline]
    fn find(&mut self, key: Key) -> Result<Option<Slot>> {
        match (self.memory.find(key), &mut self.disk) {
            (None, Some(disk)) => disk
                .take(key.bytes)?
                .map(|spilled| self.memory.insert(key.hash, spilled.entry()?, 0))
                .transpose(),
            (found, _) => Ok(found),
        }
    }

    #[inline]
    pub fn get<'k>(&mut self, key: impl Into<Key<'k>>) -> Result<Option<Entry<'_>>> {
        Ok(self.find(key.into())?.map(|slot| self.memory.entry(slot)))
    }

    /// `expiry` is on whatever clock the operator later passes to [`expire`](Self::expire), or [`NEVER`].
    #[inline]
    pub fn put<'k>(&mut self, key: impl Into<Key<'k>>, value: &[u8], expiry: Micros) -> Result<()> {
        self.store(key.into(), value, expiry).map(drop)
    }

    /// Also remembers the entry for [`take_noted`](Self::take_noted).
    #[inline]
    pub fn put_and_note(&mut self, key: Key, value: &[u8], expiry: Micros) -> Result<()> {
        self.store(key, value, expiry).map(|slot| self.memory.note(slot))
    }

    fn store(&mut self, key: Key, value: &[u8], expiry: Micros) -> Result<Slot> {
        let Some(slot) = self.find(key)? else { return self.add(key, value, expiry) };
        self.updates += 1;
        self.memory.update(slot, key.hash, Entry { key: key.bytes, value, expiry })
    }

    fn add(&mut self, key: Key, value: &[u8], expiry: Micros) -> Result<Slot> {
        self.updates += 1;
        self.memory.insert(key.hash, Entry { key: key.bytes, value, expiry }, DIRTY | FRESH)
    }

    /// For a key that cannot be there, which saves looking for it, perhaps on disk.
    #[inline]
    pub fn put_new(&mut self, key: Key, value: &[u8], expiry: Micros) -> Result<()> {
        debug_assert!(self.memory.find_indexed(key).is_none());
        self.add(key, value, expiry).map(drop)
    }

    /// Adds the entry unless the key is there, and says whether it did.
    #[inline]
    pub fn put_if_absent<'k>(
        &mut self,
        key: impl Into<Key<'k>>,
        value: &[u8],
        expiry: Micros,
    ) -> Result<bool> {
        let key = key.into();
        if self.find(key)?.is_some() { Ok(false) } else { self.add(key, value, expiry).map(|_| true) }
    }

    pub fn remove(&mut self, key: &[u8]) -> Result<bool> {
        let key = Key::from(key);
        let Some(slot) = self.find(key)? else { return Ok(false) };
        if self.memory.flags(slot) & FRESH == 0 {
            self.removed.push(key.bytes);
        }
        self.memory.remove(key.hash, slot);
        self.removals += 1;
        Ok(true)
    }

    /// Visits the entries whose keys start with `prefix` and come after `after`, in the order of
    /// their bytes, for as long as `visit` returns true.
    pub fn scan(
        &self,
        prefix: &[u8],
        after: Option<&[u8]>,
        visit: &mut dyn FnMut(Entry) -> Result<bool>,
    ) -> Result<()> {
        debug_assert!(self.memory.scans == Scans::Ranges);
        let from = after.filter(|after| *after >= prefix).map_or(Bound::Included(prefix), Bound::Excluded);
        self.merge_with_disk(self.memory.range(from, prefix), (from, prefix), visit)
    }

    /// Visits a family's entries in the order of their keys, for as long as `visit` returns true.
    #[inline]
    pub fn scan_family(&mut self, family: Key, visit: impl FnMut(Entry) -> Result<bool>) -> Result<()> {
        debug_assert!(matches!(self.memory.scans, Scans::Families { .. }));
        self.memory.family(family, &mut self.members);
        let held = self.members.iter().map(|slot| self.memory.entry(*slot));
        self.merge_with_disk(held, (Bound::Included(family.bytes), family.bytes), visit)
    }

    #[inline]
    fn merge_with_disk<'a>(
        &self,
        held: impl Iterator<Item = Entry<'a>>,
        (from, prefix): (Bound<&[u8]>, &[u8]),
        mut visit: impl FnMut(Entry) -> Result<bool>,
    ) -> Result<()> {
        let mut held = held.peekable();
        if let Some(disk) = self.disk.as_ref().filter(|disk| disk.rows > 0) {
            for spilled in disk.range(from, prefix) {
                let spilled = spilled?;
                while let Some(entry) = held.next_if(|entry| entry.key < spilled.key()) {
                    if !visit(entry)? {
                        return Ok(());
                    }
                }
                if !visit(spilled.entry()?)? {
                    return Ok(());
                }
            }
        }
        for entry in held {
            if !visit(entry)? {
                break;
            }
        }
        Ok(())
    }

    /// Removes and visits, in no particular order, every entry whose expiry is `<= through`.
    pub fn expire(&mut self, through: Micros, visit: Visit) -> Result<()> {
        let through = through.min(NEVER - 1);
        if self.earliest_expiry() > through {
            return Ok(());
        }
        let before = self.len();
        for slot in self.memory.expire(through) {
            let entry = self.memory.entry(slot);
            // The logged version of a changed entry may expire later.
            if self.memory.flags(slot) & (DIRTY | FRESH) == DIRTY {
                self.removed.push(entry.key);
            }
            visit(entry)?;
        }
        if let Some(disk) = &mut self.disk {
            disk.expire(through, visit)?;
        }
        if self.len() < before {
            self.removals += (before - self.len()) as u64;
            self.expired_through = self.expired_through.max(Some(through));
        }
        Ok(())
    }

    /// No entry expires before this. It may be early, but is later than the last [`expire`](Self::expire)
    /// unless something was put since.
    pub fn earliest_expiry(&self) -> Micros {
        self.memory.earliest().min(self.disk.as_ref().map_or(NEVER, |disk| disk.earliest))
    }

    pub fn for_each(&self, visit: Visit) -> Result<()> {
        self.held().try_for_each(&mut *visit)?;
        self.for_each_spilled(visit)
    }

    pub(crate) fn held(&self) -> impl Iterator<Item = Entry<'_>> {
        self.memory.entries()
    }

    pub(crate) fn for_each_spilled(&self, visit: Visit) -> Result<()> {
        let mut spilled = self
            .disk
            .iter()
            .filter(|disk| disk.rows > 0)
            .flat_map(|disk| disk.range(Bound::Included(&[]), &[]));
        spilled.try_for_each(|spilled| visit(spilled?.entry()?))
    }

    /// Visits, once each, the entries that were noted since the last call.
    pub fn take_noted(&mut self, visit: Visit) -> Result<()> {
        self.memory.take_noted().try_for_each(visit)
    }

    pub(crate) fn has_changes(&self) -> bool {
        self.memory.dirty_count() > 0 || !self.removed.is_empty() || self.expired_through.is_some()
    }

    /// In the order in which they must be applied.
    pub(crate) fn changes(&self) -> impl Iterator<Item = Change<'_>> {
        let removals = self
            .expired_through
            .map(Change::Expire)
            .into_iter()
            .chain(self.removed.iter().map(Change::Remove));
        removals.chain(self.memory.changed().map(Change::Put))
    }

    pub(crate) fn apply(&mut self, change: Change) -> Result<()> {
        match change {
            Change::Expire(through) => self.expire(through, &mut |_| Ok(())),
            Change::Remove(key) => self.remove(key).map(drop),
            Change::Put(entry) => self.put(entry.key, entry.value, entry.expiry),
        }
    }

    /// After the last [`apply`](Self::apply), which looks for keys that the operator may never look for.
    pub(crate) fn end_restore(&mut self) {
        self.memory.shed_index();
    }

    pub(crate) fn mark_clean(&mut self) -> Result<()> {
        self.removed = Rows::default();
        self.expired_through = None;
        self.memory.mark_clean()
    }

    pub(crate) fn payload_bytes(&self) -> usize {
        self.memory.payload_bytes() + self.disk.as_ref().map_or(0, |disk| disk.payload_bytes)
    }

    /// About what [`changes`](Self::changes) would take to write.
    pub(crate) fn changed_bytes(&self) -> usize {
        let average = self.memory.payload_bytes().div_ceil(self.memory.len().max(1));
        self.memory.dirty_count().min(self.memory.len()) * average + self.removed.total_bytes()
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        self.memory.allocated_bytes() + self.removed.total_bytes()
    }

    pub(crate) fn spilled_rows(&self) -> usize {
        self.disk.as_ref().map_or(0, |disk| disk.rows)
    }

    /// Moves the entries to disk. There must be no changes that are not yet logged.
    pub(crate) fn spill(&mut self, scratch: &Arc<Scratch>) -> Result<()> {
        let empty = Memory::new(self.memory.scans);
        let full = std::mem::replace(&mut self.memory, empty);
        let (short, long): (Vec<_>, Vec<_>) =
            full.entries().partition(|entry| entry.key.len() <= LONGEST_KEY);
        long.into_iter()
            .try_for_each(|entry| self.memory.insert(Key::from(entry.key).hash, entry, 0).map(drop))?;
        self.disk.get_or_insert_with(|| Disk::new(scratch.clone()).into()).add(short)
    }
}
