//! One operator's map from key to value, within one key group.
//!
//! An entry is either in memory or on disk, never both: touching a spilled entry moves it back.
//! The table also remembers what has changed since the last changelog file.

use std::{ops::Bound, sync::Arc};

use wasmill_model::{Result, time::Micros};

use crate::{
    NEVER,
    changelog::Change,
    codec::Rows,
    disk::{Disk, LONGEST_KEY, Scratch},
    memory::{DIRTY, Entry, FRESH, Memory, Slot},
};

type Visit<'a> = &'a mut dyn FnMut(Entry) -> Result<()>;

pub struct Table {
    memory: Memory,
    disk: Option<Box<Disk>>,
    removed: Rows,
    /// One change stands for all the unchanged entries that have expired.
    expired_through: Option<Micros>,
    pub(crate) updates: u64,
    pub(crate) removals: u64,
}

impl Table {
    /// Only an ordered table can [`scan`](Self::scan), and it pays for that on every insertion.
    pub fn new(ordered: bool) -> Self {
        let memory = Memory::new(ordered);
        Self { memory, disk: None, removed: Rows::default(), expired_through: None, updates: 0, removals: 0 }
    }

    pub fn len(&self) -> usize {
        self.memory.len() + self.spilled_rows()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    fn find(&mut self, key: &[u8]) -> Result<Option<Slot>> {
        match (self.memory.find(key), &mut self.disk) {
            (None, Some(disk)) => {
                disk.take(key)?.map(|spilled| self.memory.insert(spilled.entry()?, 0)).transpose()
            }
            (found, _) => Ok(found),
        }
    }

    #[inline]
    pub fn get(&mut self, key: &[u8]) -> Result<Option<Entry<'_>>> {
        Ok(self.find(key)?.map(|slot| self.memory.entry(slot)))
    }

    /// `expiry` is on whatever clock the operator later passes to [`expire`](Self::expire), or [`NEVER`].
    pub fn put(&mut self, key: &[u8], value: &[u8], expiry: Micros) -> Result<()> {
        self.store(Entry { key, value, expiry }).map(drop)
    }

    /// Also remembers the entry for [`take_noted`](Self::take_noted).
    pub fn put_and_note(&mut self, key: &[u8], value: &[u8], expiry: Micros) -> Result<()> {
        self.store(Entry { key, value, expiry }).map(|slot| self.memory.note(slot))
    }

    fn store(&mut self, entry: Entry) -> Result<Slot> {
        self.updates += 1;
        match self.find(entry.key)? {
            Some(slot) => self.memory.update(slot, entry),
            None => self.memory.insert(entry, DIRTY | FRESH),
        }
    }

    /// Adds the entry unless the key is there, and says whether it did.
    pub fn put_if_absent(&mut self, key: &[u8], value: &[u8], expiry: Micros) -> Result<bool> {
        if self.find(key)?.is_some() {
            return Ok(false);
        }
        self.updates += 1;
        self.memory.insert(Entry { key, value, expiry }, DIRTY | FRESH).map(|_| true)
    }

    pub fn remove(&mut self, key: &[u8]) -> Result<bool> {
        let Some(slot) = self.find(key)? else { return Ok(false) };
        if self.memory.flags(slot) & FRESH == 0 {
            self.removed.push(key);
        }
        self.memory.remove(slot);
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
        debug_assert!(self.memory.is_ordered());
        let from = after.filter(|after| *after >= prefix).map_or(Bound::Included(prefix), Bound::Excluded);
        let mut held = self.memory.range(from, prefix).peekable();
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
        self.memory.entries().try_for_each(&mut *visit)?;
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
        let empty = Memory::new(self.memory.is_ordered());
        let full = std::mem::replace(&mut self.memory, empty);
        let (short, long): (Vec<_>, Vec<_>) =
            full.entries().partition(|entry| entry.key.len() <= LONGEST_KEY);
        long.into_iter().try_for_each(|entry| self.memory.insert(entry, 0).map(drop))?;
        self.disk.get_or_insert_with(|| Disk::new(scratch.clone()).into()).add(short)
    }
}
