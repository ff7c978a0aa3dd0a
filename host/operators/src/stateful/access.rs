//! The sandbox's view of some keys and their state.
//!
//! Writes wait until the call has ended, when those of failed keys are simply left out. Only when a
//! variable is read in mid-call are its writes made early, with a note of how to undo each.

use std::{mem, ops::Range};

use arrow::{
    array::{Array, AsArray, RecordBatch},
    datatypes::Int64Type,
};
use wasmill_model::{Error, Result, time::Micros};
use wasmill_sandbox::{Keys, Moment, Operation, Writes, expiry_schema};
use wasmill_state::{
    Key, OperatorState, Table,
    codec::{Encoder, Rows},
};

use super::{
    runs::Runs,
    variable::{Kind, Variable},
};

const PAGE_ROWS: usize = 1024;
const PAGE_BYTES: usize = 256 << 10;

pub struct Access<'a> {
    runs: &'a Runs<'a>,
    variables: &'a mut [Variable],
    state: &'a mut OperatorState,
    moment: Moment,
    waiting: Vec<Writes>,
    undo: Vec<Undo>,
}

/// What an entry was before it was changed.
struct Undo {
    key: usize,
    variable: usize,
    stored_key: Box<[u8]>,
    before: Option<(Box<[u8]>, Micros)>,
}

impl<'a> Access<'a> {
    pub fn new(
        runs: &'a Runs,
        variables: &'a mut [Variable],
        state: &'a mut OperatorState,
        moment: Moment,
    ) -> Self {
        Self { runs, variables, state, moment, waiting: Vec::new(), undo: Vec::new() }
    }

    /// Without timers, the step has no table for them.
    fn has_table(&self, variable: usize) -> bool {
        variable < self.variables.len()
    }

    fn catch_up(&mut self, variable: usize) -> Result<()> {
        let due: Vec<_> = self.waiting.extract_if(.., |writes| writes.variable == variable).collect();
        due.iter().try_for_each(|writes| self.apply(writes, None))
    }

    /// Makes the writes of the keys that are `kept`, or if that is not yet known, of all, undoably.
    fn apply(&mut self, writes: &Writes, kept: Option<&dyn Fn(usize) -> bool>) -> Result<()> {
        let variable = &mut self.variables[writes.variable];
        let (key_columns, value_columns) = writes.rows.columns().split_at(variable.key_columns);
        let (suffixes, values) = (Encoder::keys(key_columns)?, Encoder::values(value_columns)?);
        let times = (variable.kind == Kind::Timers).then(|| key_columns[0].as_primitive::<Int64Type>());
        let (mut stored_key, mut value) = (Vec::new(), Vec::new());
        let by_ttl = variable.expiry(self.moment.batch_time);
        for (row, (key, operation)) in writes.keys.iter().zip(&writes.operations).enumerate() {
            let key = *key as usize;
            if kept.is_some_and(|kept| !kept(key)) {
                continue;
            }
            let (group, prefix) = self.runs.keys[key];
            let table = &mut self.state.group(group)[writes.variable];
            let mut change = |table: &mut Table, stored_key: &[u8], new: Option<(&[u8], Micros)>| {
                if kept.is_none() {
                    let before = table.get(stored_key)?.map(|entry| (entry.value.into(), entry.expiry));
                    self.undo.push(Undo {
                        key,
                        variable: writes.variable,
                        stored_key: stored_key.into(),
                        before,
                    });
                }
                set(table, stored_key, new)
            };
            if *operation == Operation::Clear && variable.kind != Kind::Value {
                clear(table, prefix, &mut |table, stored_key| change(table, stored_key, None))?;
                continue;
            }
            stored_key.clear();
            stored_key.extend_from_slice(prefix);
            match variable.kind {
                Kind::List => variable.write_position(self.moment.batch_id, &mut stored_key),
                _ => suffixes.write(row, &mut stored_key),
            }
            let new = (*operation == Operation::Put).then(|| {
                value.clear();
                values.write(row, &mut value);
                (&value[..], times.map_or(by_ttl, |times| times.value(row).saturating_mul(1000)))
            });
            change(table, &stored_key, new)?;
        }
        Ok(())
    }
}

fn set(table: &mut Table, stored_key: &[u8], new: Option<(&[u8], Micros)>) -> Result<()> {
    match new {
        Some((value, expiry)) => table.put(stored_key, value, expiry),
        None => table.remove(stored_key).map(drop),
    }
}

/// Hands every stored key under `prefix` to `remove`, gathering a page of them at a time.
fn clear(
    table: &mut Table,
    prefix: &[u8],
    remove: &mut dyn FnMut(&mut Table, &[u8]) -> Result<()>,
) -> Result<()> {
    let mut page = Rows::default();
    loop {
        // Going on from the last key skips whatever marks removals leave on disk.
        let last = mem::take(&mut page);
        table.scan(prefix, last.iter().last(), &mut |entry| {
            page.push(entry.key);
            Ok(page.len() < PAGE_ROWS)
        })?;
        page.iter().try_for_each(|stored_key| remove(table, stored_key))?;
        if page.len() < PAGE_ROWS {
            return Ok(());
        }
    }
}

impl Keys for Access<'_> {
    fn offsets(&self) -> &[usize] {
        &self.runs.offsets
    }

    fn keys(&mut self, keys: Range<usize>) -> Result<RecordBatch> {
        self.runs.key_columns(keys)
    }

    fn rows(&mut self, rows: Range<usize>) -> Result<RecordBatch> {
        self.runs.gather(rows, |held| &held.arguments)
    }

    fn values(&mut self, number: usize, keys: Range<usize>) -> Result<(RecordBatch, Vec<u32>)> {
        let (variable, mut owners) = (&mut self.variables[number], Vec::with_capacity(keys.len()));
        let mut numbers = 0..;
        for keys in self.runs.keys[keys].chunk_by(|a, b| a.0 == b.0) {
            let table = &mut self.state.group(keys[0].0)[number];
            let hashes: Vec<_> = keys.iter().map(|(_, key)| Key::from(key).hash).collect();
            table.prefetch(&hashes);
            for (((_, bytes), hash), owner) in keys.iter().zip(hashes).zip(&mut numbers) {
                if let Some(entry) = table.get(Key { bytes, hash })? {
                    variable.push_row(&[], entry.value)?;
                    owners.push(owner);
                }
            }
        }
        Ok((variable.take_rows(owners.len())?, owners))
    }

    fn read(&mut self, key: usize, number: usize, cursor: &[u8]) -> Result<(RecordBatch, Vec<u8>)> {
        if !self.has_table(number) {
            return Ok((RecordBatch::new_empty(expiry_schema()), Vec::new()));
        }
        self.catch_up(number)?;
        let (variable, (group, prefix)) = (&mut self.variables[number], self.runs.keys[key]);
        let (mut count, mut bytes, mut last, mut next) = (0, 0, Vec::new(), Vec::new());
        // No stored key is the prefix alone, so the empty cursor starts at the first.
        self.state.group(group)[number].scan(prefix, Some(&[prefix, cursor].concat()), &mut |entry| {
            if count == PAGE_ROWS || bytes >= PAGE_BYTES {
                next = mem::take(&mut last);
                return Ok(false);
            }
            let suffix = &entry.key[prefix.len()..];
            suffix.clone_into(&mut last);
            (count, bytes) = (count + 1, bytes + suffix.len() + entry.value.len());
            variable.push_row(suffix, entry.value).map(|()| true)
        })?;
        Ok((variable.take_rows(count)?, next))
    }

    fn lookup(&mut self, key: usize, number: usize, entry: &RecordBatch) -> Result<Option<RecordBatch>> {
        if !self.has_table(number) {
            return Ok(None);
        }
        self.catch_up(number)?;
        let (group, prefix) = self.runs.keys[key];
        let mut stored_key = prefix.to_vec();
        Encoder::keys(entry.columns())?.write(0, &mut stored_key);
        let found = self.state.group(group)[number].get(&stored_key)?;
        found.map(|entry| self.variables[number].decode_value(entry.value)).transpose()
    }

    fn write(&mut self, writes: Writes) -> Result<()> {
        let mut puts = (0..writes.operations.len()).filter(|row| writes.operations[*row] == Operation::Put);
        match self.variables.get(writes.variable).map(|variable| variable.kind) {
            // A mistake in the query, so dead letters must not swallow it.
            None if puts.next().is_some() => Err(Error::data(
                "a function set a timer in a step whose `timeMode` is none; make it eventTime or processingTime",
            )),
            None => Ok(()),
            Some(Kind::Timers) if puts.any(|row| writes.rows.column(0).is_null(row)) => {
                Err(Error::guest("it set a timer for NULL"))
            }
            Some(_) => {
                self.waiting.push(writes);
                Ok(())
            }
        }
    }

    fn settle(&mut self, kept: &dyn Fn(usize) -> bool) -> Result<()> {
        for undo in self.undo.drain(..).rev().filter(|undo| !kept(undo.key)) {
            let table = &mut self.state.group(self.runs.keys[undo.key].0)[undo.variable];
            set(table, &undo.stored_key, undo.before.as_ref().map(|(value, expiry)| (&**value, *expiry)))?;
        }
        mem::take(&mut self.waiting).iter().try_for_each(|writes| self.apply(writes, Some(kept)))
    }
}
