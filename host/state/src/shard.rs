//! The state of a range of key groups: restoring it, logging its changes, and spilling it.
//!
//! There is no snapshot as such. Each commit also writes a few key groups whole, the longest
//! unwritten first, and a file is dropped once all its groups have been written since. The effort
//! follows the size of the batch's own changes, so no batch pauses for the whole state, and the
//! files stay within a small multiple of it.

use std::{
    ops::Range,
    path::Path,
    sync::{Arc, OnceLock},
};

use serde::{Deserialize, Serialize};
use wasmill_model::{Result, time::Micros};
use wasmill_storage::Store;

use crate::{
    Budget, Layout, Manifest, NEVER, ShardReport, Table,
    budget::Share,
    changelog::{self, Change, Writer},
    disk::Scratch,
    manifest::StateFile,
};

/// What every commit may rewrite, however little it changed. It bounds the number of files.
const REWRITE_BYTES: i64 = 128 << 10;

/// One operator's tables in a range of key groups.
pub struct OperatorState {
    groups: Range<usize>,
    numbers: Vec<u32>,
    tables: Vec<Table>,
    /// The operator reads its noted entries at the end of a step, so they cannot spill sooner.
    pub reads_changes: bool,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    pub rows: u64,
    pub spilled_rows: u64,
    pub memory_bytes: u64,
    pub updates: u64,
    pub removals: u64,
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.rows += other.rows;
        self.spilled_rows += other.spilled_rows;
        self.memory_bytes += other.memory_bytes;
        self.updates += other.updates;
        self.removals += other.removals;
    }
}

impl OperatorState {
    pub fn new(groups: Range<usize>, layouts: &[Layout]) -> Self {
        let tables =
            groups.clone().flat_map(|_| layouts.iter().map(|layout| Table::new(layout.scans))).collect();
        Self { groups, numbers: vec![0; layouts.len()], tables, reads_changes: false }
    }

    pub fn groups(&self) -> Range<usize> {
        self.groups.clone()
    }

    /// A key group's tables, in the order of their layouts.
    #[inline]
    pub fn group(&mut self, group: usize) -> &mut [Table] {
        let width = self.numbers.len();
        &mut self.tables[(group - self.groups.start) * width..][..width]
    }

    /// The table of one layout in every key group.
    pub fn each(&mut self, layout: usize) -> impl Iterator<Item = &mut Table> {
        self.tables.iter_mut().skip(layout).step_by(self.numbers.len().max(1))
    }

    pub fn earliest_expiry(&mut self, layout: usize) -> Micros {
        self.each(layout).map(|table| table.earliest_expiry()).min().unwrap_or(NEVER)
    }

    /// Adds to `usage`. Updates and removals are those since the last call.
    pub fn take_usage(&mut self, usage: &mut Usage) {
        for table in &mut self.tables {
            usage.rows += table.len() as u64;
            usage.spilled_rows += table.spilled_rows() as u64;
            usage.memory_bytes += table.memory_bytes() as u64;
            usage.updates += std::mem::take(&mut table.updates);
            usage.removals += std::mem::take(&mut table.removals);
        }
    }

    fn numbered(&mut self, group: usize) -> impl Iterator<Item = (u32, &mut Table)> {
        let width = self.numbers.len();
        self.numbers.iter().copied().zip(&mut self.tables[(group - self.groups.start) * width..][..width])
    }
}

/// The budget and the scratch database that a query's shards share.
pub struct Spill {
    budget: Arc<Budget>,
    scratch: OnceLock<Result<Arc<Scratch>>>,
}

impl Spill {
    pub fn new(budget: Arc<Budget>) -> Arc<Self> {
        Arc::new(Self { budget, scratch: OnceLock::new() })
    }
}

/// Where a batch's state files go.
#[derive(Clone, Copy)]
pub struct Destination<'a> {
    pub store: &'a dyn Store,
    pub folder: &'a Path,
    pub batch: u64,
    pub attempt: &'a str,
}

pub struct Shard {
    groups: Range<usize>,
    pub operators: Vec<OperatorState>,
    spill: Arc<Spill>,
    share: Share,
    /// Bytes that may be spent on writing groups whole. A large group takes it below zero.
    credit: i64,
    /// Rows have been migrated, so no stored file matches the schemas any more.
    rewrite_all: bool,
    early_files: Vec<StateFile>,
}

impl Shard {
    /// Empty state for these operators, whose tables `manifest` numbers.
    pub fn new(
        groups: Range<usize>,
        operators: &[(&str, &[Layout])],
        manifest: &Manifest,
        spill: Arc<Spill>,
    ) -> Self {
        let state = |(operator, layouts): &(&str, &[Layout])| {
            let number =
                |layout: &Layout| manifest.table(operator, &layout.name).map_or(0, |table| table.number);
            OperatorState {
                numbers: layouts.iter().map(number).collect(),
                ..OperatorState::new(groups.clone(), layouts)
            }
        };
        let (operators, share) = (operators.iter().map(state).collect(), Share::new(spill.budget.clone()));
        Self { groups, operators, spill, share, credit: 0, rewrite_all: false, early_files: Vec::new() }
    }

    /// Reads the committed state, and brings it to the operators' layouts.
    pub fn restore(
        &mut self,
        store: &dyn Store,
        folder: &Path,
        stored: &Manifest,
        operators: &[(&str, &[Layout])],
    ) -> Result<()> {
        for file in stored.files.iter() {
            if !self.groups.clone().any(|group| stored.needs(file, group)) {
                continue;
            }
            let mut unchecked = 0;
            changelog::read(store, &folder.join(&file.name), file.size, |group, number, changes| {
                if !self.groups.contains(&group) || !stored.needs(file, group) {
                    return Ok(());
                }
                unchecked += changes.len();
                if let Some((_, table)) = self.tables(group).find(|(known, _)| *known == number) {
                    changelog::each_change(changes, |change| table.apply(change))?;
                    table.mark_clean()?;
                }
                if unchecked > 1 << 20 {
                    unchecked = 0;
                    self.keep_within_budget()?;
                }
                Ok(())
            })?;
        }
        for (index, (operator, layouts)) in operators.iter().enumerate() {
            for (position, layout) in layouts.iter().enumerate() {
                let Some(old) =
                    stored.table(operator, &layout.name).filter(|old| old.needs_migration(layout))
                else {
                    continue;
                };
                self.rewrite_all = true;
                for group in self.groups.clone() {
                    let table = &mut self.operators[index].group(group)[position];
                    *table = old.migrate(table, layout)?;
                    self.keep_within_budget()?;
                }
            }
            self.operators[index].take_usage(&mut Usage::default());
        }
        self.all_tables().for_each(Table::end_restore);
        self.keep_within_budget()
    }

    fn tables(&mut self, group: usize) -> impl Iterator<Item = (u32, &mut Table)> {
        self.operators.iter_mut().flat_map(move |operator| operator.numbered(group))
    }

    fn all_tables(&mut self) -> impl Iterator<Item = &mut Table> {
        self.operators.iter_mut().flat_map(|operator| &mut operator.tables)
    }

    pub fn groups(&self) -> Range<usize> {
        self.groups.clone()
    }

    pub fn earliest_expiry(&mut self) -> Micros {
        self.all_tables().map(|table| table.earliest_expiry()).min().unwrap_or(NEVER)
    }

    pub fn has_changes(&mut self) -> bool {
        self.rewrite_all || !self.early_files.is_empty() || self.all_tables().any(|table| table.has_changes())
    }

    /// Logs the batch's changes. `stored` is the manifest of the batch before.
    pub fn commit(&mut self, to: Destination, stored: &Manifest) -> Result<ShardReport> {
        if !self.has_changes() {
            return self.keep_within_budget().map(|()| ShardReport::default());
        }
        let rewritten = self.choose_rewrites(stored);
        let file = self.write_file(to, false, &rewritten)?;
        self.keep_within_budget()?;
        Ok(ShardReport { files: self.early_files.drain(..).chain(file).collect(), rewritten })
    }

    /// Ends a batch that is not to be kept.
    pub fn forget_changes(&mut self) -> Result<()> {
        self.all_tables().try_for_each(Table::mark_clean)
    }

    /// In the middle of a large batch: if memory is short, logs the changes so far so that they can spill.
    pub fn relieve(&mut self, to: Destination) -> Result<()> {
        if self.excess() > 0 {
            self.credit += self.all_tables().map(|table| table.changed_bytes() as i64).sum::<i64>() / 2;
            let file = self.write_file(to, true, &[])?;
            self.early_files.extend(file);
            self.keep_within_budget()?;
        }
        Ok(())
    }

    fn choose_rewrites(&mut self, stored: &Manifest) -> Vec<usize> {
        let mut groups: Vec<usize> = self.groups.clone().collect();
        if std::mem::take(&mut self.rewrite_all) {
            return groups;
        }
        self.credit +=
            REWRITE_BYTES + self.all_tables().map(|table| table.changed_bytes() as i64).sum::<i64>() / 2;
        groups.sort_by_key(|group| stored.base(*group));
        groups.retain(|group| {
            let affordable = self.credit > 0;
            if affordable {
                let extra = self
                    .tables(*group)
                    .map(|(_, table)| table.payload_bytes().saturating_sub(table.changed_bytes()));
                self.credit -= extra.sum::<usize>() as i64;
            }
            affordable
        });
        self.credit = self.credit.min(0);
        groups
    }

    fn write_file(&mut self, to: Destination, early: bool, whole: &[usize]) -> Result<Option<StateFile>> {
        let name = format!("{}-{}-{}.{}", to.batch, to.attempt, self.groups.start, self.early_files.len());
        let mut writer = Writer::new(to.store, to.folder.join(&name));
        for group in self.groups.clone() {
            let is_whole = whole.contains(&group);
            let operators = self.operators.iter_mut().filter(|operator| !(early && operator.reads_changes));
            for (number, table) in operators.flat_map(|operator| operator.numbered(group)) {
                if is_whole {
                    writer.write(group, number, table.held().map(Change::Put))?;
                    table.for_each_spilled(&mut |entry| writer.write(group, number, [Change::Put(entry)]))?;
                } else {
                    writer.write(group, number, table.changes())?;
                }
                table.mark_clean()?;
            }
        }
        let groups = (self.groups.start, self.groups.end);
        Ok(writer.finish()?.map(|size| StateFile { name, size, batch: to.batch, groups, early }))
    }

    fn excess(&mut self) -> u64 {
        let held = self.all_tables().map(|table| table.memory_bytes() as u64).sum();
        self.share.hold(held)
    }

    /// Spills the largest tables first.
    fn keep_within_budget(&mut self) -> Result<()> {
        let mut excess = self.excess();
        if excess == 0 {
            return Ok(());
        }
        let spill = self.spill.clone();
        let mut tables: Vec<_> = self
            .all_tables()
            .filter(|table| !table.has_changes() && table.len() > table.spilled_rows())
            .collect();
        tables.sort_by_key(|table| table.memory_bytes());
        while let Some(table) = tables.pop().filter(|_| excess > 0) {
            excess = excess.saturating_sub(table.memory_bytes() as u64);
            table.spill(&spill.scratch.get_or_init(|| Scratch::create(&spill.budget.folder)).clone()?)?;
        }
        self.excess();
        Ok(())
    }
}
