//! Where a table's entries lie: one after another, in pages.
//!
//! Pages are of one size, so growing copies nothing and the allocator can hand one table's old
//! pages to another. Entries mostly expire in the order of their arrival, so the oldest pages die
//! whole and are dropped.

use std::hint::black_box;

use wasmill_model::{Error, Result, time::Micros};

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub key: &'a [u8],
    pub value: &'a [u8],
    pub expiry: Micros,
}

/// An entry's page, and its place there in units of [`ALIGN`]. Later entries have higher slots.
pub(crate) type Slot = u32;

const ALIGN: usize = 4;
const PLACE_BITS: u32 = 14;
/// A larger entry has a page to itself.
const PAGE_BYTES: usize = ALIGN << PLACE_BITS;
const MOST_PAGES: usize = (Slot::MAX >> PLACE_BITS) as usize;

/// The header holds the expiry, the key's length, the value's length, the value's room, and flags.
const KEY_LENGTH: usize = 8;
const VALUE_LENGTH: usize = 12;
const ROOM: usize = 16;
const FLAGS: usize = 20;
const HEADER: usize = 21;
/// In an arena with links, an entry ends with the slot of an earlier one.
const LINK_BYTES: usize = size_of::<Slot>();
const NO_LINK: Slot = Slot::MAX;

const DEAD: u8 = 1;
/// Changed since the last changelog file.
pub(crate) const DIRTY: u8 = 2;
/// In no changelog file, so its removal need not be logged.
pub(crate) const FRESH: u8 = 4;
/// To be visited at the end of the step.
pub(crate) const NOTED: u8 = 8;

struct Page {
    bytes: Vec<u8>,
    live_entries: u32,
}

#[derive(Default)]
pub(crate) struct Arena {
    pages: Vec<Page>,
    /// How many pages have been dropped from the front.
    dropped: usize,
    link_bytes: usize,
    pub live_bytes: usize,
    pub dead_bytes: usize,
    pub allocated_bytes: usize,
}

#[inline]
fn number(entry: &[u8], field: usize) -> usize {
    u32::from_le_bytes(*entry[field..].first_chunk().expect("a whole header")) as usize
}

#[inline]
fn set_number(entry: &mut [u8], field: usize, number: usize) {
    entry[field..][..4].copy_from_slice(&(number as u32).to_le_bytes());
}

#[inline]
fn place(slot: Slot) -> usize {
    slot as usize * ALIGN % PAGE_BYTES
}

#[inline]
fn link_field(entry: &[u8]) -> usize {
    HEADER + number(entry, KEY_LENGTH) + number(entry, ROOM)
}

impl Arena {
    pub fn new(has_links: bool) -> Self {
        Self { link_bytes: if has_links { LINK_BYTES } else { 0 }, ..Self::default() }
    }

    #[inline]
    fn page_of(&self, slot: Slot) -> usize {
        (slot >> PLACE_BITS) as usize - self.dropped
    }

    #[inline]
    fn at(&self, slot: Slot) -> &[u8] {
        &self.pages[self.page_of(slot)].bytes[place(slot)..]
    }

    #[inline]
    fn at_mut(&mut self, slot: Slot) -> &mut [u8] {
        let page = self.page_of(slot);
        &mut self.pages[page].bytes[place(slot)..]
    }

    /// No slot below this can be read.
    #[inline]
    pub fn floor(&self) -> Slot {
        (self.dropped << PLACE_BITS) as Slot
    }

    #[inline]
    pub fn key(&self, slot: Slot) -> &[u8] {
        let bytes = self.at(slot);
        &bytes[HEADER..][..number(bytes, KEY_LENGTH)]
    }

    #[inline]
    pub fn entry(&self, slot: Slot) -> Entry<'_> {
        let bytes = self.at(slot);
        let (key, rest) = bytes[HEADER..].split_at(number(bytes, KEY_LENGTH));
        let expiry = Micros::from_le_bytes(*bytes.first_chunk().expect("a whole header"));
        Entry { key, value: &rest[..number(bytes, VALUE_LENGTH)], expiry }
    }

    #[inline]
    pub fn flags(&self, slot: Slot) -> u8 {
        self.at(slot)[FLAGS]
    }

    #[inline]
    pub fn flags_mut(&mut self, slot: Slot) -> &mut u8 {
        &mut self.at_mut(slot)[FLAGS]
    }

    /// It takes any slot that there has ever been.
    #[inline]
    pub fn is_live(&self, slot: Slot) -> bool {
        slot >= self.floor() && self.flags(slot) & DEAD == 0
    }

    /// `None` also if the earlier entry's page has been dropped.
    #[inline]
    pub fn link(&self, slot: Slot) -> Option<Slot> {
        let bytes = self.at(slot);
        Some(number(bytes, link_field(bytes)) as Slot).filter(|link| (self.floor()..NO_LINK).contains(link))
    }

    #[inline]
    pub fn set_link(&mut self, slot: Slot, link: Option<Slot>) {
        let bytes = self.at_mut(slot);
        set_number(bytes, link_field(bytes), link.unwrap_or(NO_LINK) as usize);
    }

    /// Draws entries into the processor's cache. Nothing here waits for a load, so many are in flight at once.
    pub fn prefetch(&self, slots: &[Slot]) {
        let ends = |slot: &Slot| {
            let bytes = self.at(*slot);
            bytes[0] ^ bytes[63.min(bytes.len() - 1)]
        };
        black_box(slots.iter().filter(|slot| **slot >= self.floor()).map(ends).fold(0, |a, b| a ^ b));
    }

    pub fn live_slots(&self) -> impl Iterator<Item = Slot> {
        let pages = (self.dropped..).zip(&self.pages).filter(|(_, page)| page.live_entries > 0);
        pages.flat_map(move |(id, Page { bytes, .. })| {
            let after = move |start: &usize| {
                Some(start + link_field(&bytes[*start..]) + self.link_bytes)
                    .filter(|next| *next < bytes.len())
            };
            let live = std::iter::successors(Some(0), after).filter(|start| bytes[start + FLAGS] & DEAD == 0);
            live.map(move |start| (id << PLACE_BITS | (start / ALIGN)) as Slot)
        })
    }

    #[inline]
    fn size(&self, entry: Entry, spare: usize) -> usize {
        (HEADER + entry.key.len() + entry.value.len() + spare + self.link_bytes).next_multiple_of(ALIGN)
    }

    #[inline]
    pub fn needs_page(&self, entry: Entry, spare: usize) -> bool {
        self.pages.last().is_none_or(|page| page.bytes.len() + self.size(entry, spare) > PAGE_BYTES)
    }

    /// `spare` is room for the value to grow.
    #[inline]
    pub fn append(&mut self, entry: Entry, spare: usize, flags: u8) -> Result<Slot> {
        let size = self.size(entry, spare);
        if self.needs_page(entry, spare) {
            self.add_page(size)?;
        }
        let mut header = [flags; HEADER];
        header[..KEY_LENGTH].copy_from_slice(&entry.expiry.to_le_bytes());
        set_number(&mut header, KEY_LENGTH, entry.key.len());
        set_number(&mut header, VALUE_LENGTH, entry.value.len());
        set_number(&mut header, ROOM, size - HEADER - entry.key.len() - self.link_bytes);
        let id = self.dropped + self.pages.len() - 1;
        let Page { bytes, live_entries } = self.pages.last_mut().expect("a page with room");
        let (start, capacity) = (bytes.len(), bytes.capacity());
        if start + size > capacity {
            bytes.reserve_exact((start + size).next_power_of_two() - start);
            self.allocated_bytes += bytes.capacity() - capacity;
        }
        bytes.extend_from_slice(&header);
        bytes.extend_from_slice(entry.key);
        bytes.extend_from_slice(entry.value);
        bytes.resize(start + size, 0);
        *live_entries += 1;
        self.live_bytes += size;
        Ok((id << PLACE_BITS | (start / ALIGN)) as Slot)
    }

    /// The first page grows by doubling, since most tables stay small.
    #[cold]
    fn add_page(&mut self, size: usize) -> Result<()> {
        if size > i32::MAX as usize || self.dropped + self.pages.len() >= MOST_PAGES {
            return Err(Error::data(
                "one key's state is over 2 GiB, or one key group's over 8 GiB; keep less for each key",
            ));
        }
        let bytes = Vec::with_capacity(if self.pages.is_empty() { size } else { size.max(PAGE_BYTES) });
        self.allocated_bytes += bytes.capacity();
        self.pages.push(Page { bytes, live_entries: 0 });
        Ok(())
    }

    /// Puts a new value and expiry in place, if the value fits.
    #[inline]
    pub fn overwrite(&mut self, slot: Slot, entry: Entry) -> bool {
        let bytes = self.at_mut(slot);
        let fits = entry.value.len() <= number(bytes, ROOM);
        if fits {
            bytes[..KEY_LENGTH].copy_from_slice(&entry.expiry.to_le_bytes());
            set_number(bytes, VALUE_LENGTH, entry.value.len());
            bytes[HEADER + entry.key.len()..][..entry.value.len()].copy_from_slice(entry.value);
        }
        fits
    }

    /// The entry stays readable until [`Self::drop_dead_pages`].
    #[inline]
    pub fn kill(&mut self, slot: Slot) {
        let (page, size) = (self.page_of(slot), link_field(self.at(slot)) + self.link_bytes);
        *self.flags_mut(slot) |= DEAD;
        self.pages[page].live_entries -= 1;
        self.live_bytes -= size;
        self.dead_bytes += size;
    }

    /// Only the oldest go, so a link into one of them leads to nothing that lives. Says whether any did.
    pub fn drop_dead_pages(&mut self) -> bool {
        let count = self.pages.iter().take_while(|page| page.live_entries == 0).count();
        // Several at once, because the caller then goes through a whole index.
        let count = if count * 16 >= self.pages.len() { count } else { 0 };
        for Page { bytes, .. } in self.pages.drain(..count) {
            self.dead_bytes -= bytes.len();
            self.allocated_bytes -= bytes.capacity();
        }
        self.dropped += count;
        count > 0
    }

    /// Whether it is time to copy the live entries to a new arena, whose slots start afresh.
    pub fn is_worn(&self) -> bool {
        self.dead_bytes > self.live_bytes || self.dropped > MOST_PAGES / 2
    }
}
