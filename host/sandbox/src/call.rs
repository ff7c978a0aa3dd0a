//! One call of `transform` or `process`: what goes in, and the checks on what comes back.
//!
//! Output is held here until the call has ended, because only then is it known which items failed.

use std::ops::Range;

use arrow::{
    array::{BooleanArray, RecordBatch},
    compute::filter_record_batch,
    datatypes::SchemaRef,
};
use wasmill_model::{
    Error, Result,
    function::{FunctionKind, Signature, StateKind, StateVariable},
    types,
};

use crate::{
    Emit, Keys, Operation, Phase, Writes, abi,
    columns::{decode, encode},
    expiry_schema,
    limits::size,
    row_schema,
};

/// A call's input stays under this unless it is a single row, or a single key's values.
const CALL_BYTES: usize = 2 << 20;
/// What holding a page costs besides its buffers, so that tiny pages are not free.
const PAGE_COST: usize = 512;

macro_rules! blame {
    ($($message:tt)*) => { return Err(Error::guest(format!($($message)*))) };
}

/// What the calls of one function have in common.
pub struct Shape {
    pub signature: Signature,
    /// The declared variables and then the timers, each with its [`row_schema`].
    variables: Vec<(StateVariable, SchemaRef)>,
    output_bytes: usize,
}

impl Shape {
    pub fn new(signature: Signature, output_bytes: usize) -> Self {
        let kind = StateKind::Map { key: expiry_schema() };
        let timers = StateVariable { name: "timers".into(), kind, value: types::schema([]), ttl: None };
        let variables = signature.state.iter().chain([&timers]).map(|v| (v.clone(), row_schema(v))).collect();
        Self { signature, variables, output_bytes }
    }

    fn variable(&self, number: u32) -> Result<&(StateVariable, SchemaRef)> {
        let unknown = || Error::guest(format!("it used state variable {number}, which it did not declare"));
        self.variables.get(number as usize).ok_or_else(unknown)
    }
}

/// All the items that are to be run.
pub enum Items<'a> {
    Rows(&'a RecordBatch),
    Keys(Phase, &'a mut dyn Keys),
}

impl Items<'_> {
    pub fn count(&self) -> usize {
        match self {
            Self::Rows(rows) => rows.num_rows(),
            Self::Keys(_, keys) => keys.offsets().len() - 1,
        }
    }

    pub fn reborrow(&mut self) -> Items<'_> {
        match self {
            Self::Rows(rows) => Items::Rows(rows),
            Self::Keys(phase, keys) => Items::Keys(*phase, &mut **keys),
        }
    }
}

pub enum Request {
    Transform(abi::Table),
    Process(abi::Groups),
}

/// How a call that kept the rules ended. Items are counted among all the items.
pub struct Verdict {
    /// The items before this are done with.
    pub end: usize,
    pub failures: Vec<(usize, abi::Failure)>,
    /// Why the item at `end` is to be tried again.
    pub retry: Option<abi::Failure>,
}

impl Verdict {
    fn keeps(&self, item: usize) -> bool {
        item < self.end && self.failures.binary_search_by_key(&item, |(item, _)| *item).is_err()
    }
}

pub struct Call<'a> {
    shape: &'a Shape,
    all: Items<'a>,
    pub items: Range<usize>,
    /// The rows in the request.
    pub rows: usize,
    /// The rows of an oversized key that the guest has yet to pull.
    unsent: Range<usize>,
    /// The output, with each row's item.
    pages: Vec<(RecordBatch, Vec<u32>)>,
    held_bytes: usize,
}

impl<'a> Call<'a> {
    /// Takes items from `start` on: at most `most_items`, and about `most_rows` rows.
    pub fn prepare(
        shape: &'a Shape,
        all: Items<'a>,
        start: usize,
        most_items: usize,
        most_rows: usize,
    ) -> Result<(Self, Request)> {
        let mut call =
            Self { shape, all, items: start..start, rows: 0, unsent: 0..0, pages: Vec::new(), held_bytes: 0 };
        let mut rows = most_rows;
        loop {
            let (request, bytes) = call.request(most_items, rows)?;
            if bytes <= CALL_BYTES || call.rows <= 1 {
                return Ok((call, request));
            }
            rows = fitting(call.rows, bytes);
        }
    }

    fn request(&mut self, most_items: usize, most_rows: usize) -> Result<(Request, usize)> {
        let start = self.items.start;
        let last = self.all.count().min(start.saturating_add(most_items));
        let (phase, keys) = match &mut self.all {
            Items::Keys(phase, keys) => (*phase, keys),
            Items::Rows(batch) => {
                self.items.end = last.min(start + most_rows);
                self.rows = self.items.len();
                let table = encode(batch, self.items.clone())?;
                let bytes = table.bytes();
                return Ok((Request::Transform(table), bytes));
            }
        };
        let offsets = &keys.offsets()[start..=last];
        let (first, cut) = (offsets[0], offsets[0] + most_rows);
        let count = (offsets.partition_point(|offset| *offset <= cut) - 1).max(1);
        let end = offsets[count].min(cut);
        (self.items.end, self.rows, self.unsent) = (start + count, end - first, end..offsets[count]);
        let offsets = numbers(offsets[..=count].iter().map(|offset| (end.min(*offset) - first) as u32));
        let values = |(number, variable): (usize, &StateVariable)| {
            let (data, owners) = match variable.kind {
                StateKind::Value => {
                    let (rows, owners) = keys.values(number, self.items.clone())?;
                    (whole(&rows)?, numbers(owners.into_iter()))
                }
                _ => (abi::Table { rows: 0, buffers: Vec::new() }, Vec::new()),
            };
            Ok(abi::OwnedRows { data, owners })
        };
        let values: Vec<_> =
            self.shape.signature.state.iter().enumerate().map(values).collect::<Result<_>>()?;
        let (key_columns, rows) = (whole(&keys.keys(self.items.clone())?)?, whole(&keys.rows(first..end)?)?);
        // Fewer rows cannot make a single key's values smaller.
        let per_key = key_columns.bytes() + values.iter().map(|value| value.data.bytes()).sum::<usize>();
        let bytes = rows.bytes() + if count > 1 { per_key } else { 0 };
        let phase = match phase {
            Phase::Initial => abi::Phase::Initial,
            Phase::Input => abi::Phase::Input,
            Phase::Timers => abi::Phase::Timers,
        };
        let more = !self.unsent.is_empty();
        Ok((Request::Process(abi::Groups { phase, keys: key_columns, offsets, rows, more, values }), bytes))
    }

    pub fn next_rows(&mut self) -> Result<Option<abi::Table>> {
        let mut rows = self.unsent.len().min(self.rows);
        while rows > 0 {
            let start = self.unsent.start;
            let table = whole(&self.keys()?.rows(start..start + rows)?)?;
            if table.bytes() <= CALL_BYTES || rows == 1 {
                // The limit on output, like that on time, is for a page of input.
                (self.unsent.start, self.held_bytes) = (start + rows, 0);
                return Ok(Some(table));
            }
            rows = fitting(rows, table.bytes());
        }
        Ok(None)
    }

    pub fn read(&mut self, item: u32, variable: u32, cursor: &[u8]) -> Result<abi::Page> {
        let (declared, _) = self.shape.variable(variable)?;
        if declared.kind == StateKind::Value {
            blame!("it read the value state `{}` as a list or a map", declared.name);
        }
        let key = self.item(item)?;
        let (rows, next) = self.keys()?.read(key, variable as usize, cursor)?;
        Ok(abi::Page { rows: whole(&rows)?, next })
    }

    pub fn lookup(&mut self, item: u32, variable: u32, entry: abi::Table) -> Result<Option<abi::Table>> {
        let (declared, _) = self.shape.variable(variable)?;
        let (StateKind::Map { key: schema }, 1) = (&declared.kind, entry.rows) else {
            blame!(
                "it looked up {} keys in `{}`; a lookup takes a map and one key",
                entry.rows,
                declared.name
            );
        };
        let (key, entry) = (self.item(item)?, decode(entry, schema)?);
        self.keys()?.lookup(key, variable as usize, &entry)?.as_ref().map(whole).transpose()
    }

    pub fn accept(&mut self, effects: abi::Effects) -> Result<()> {
        for writes in effects.writes {
            self.write(writes)?;
        }
        let (output, count) = (&self.shape.signature.output, effects.output.data.rows);
        if count == 0 {
            return Ok(());
        }
        if output.fields().is_empty() || matches!(self.all, Items::Keys(Phase::Initial, _)) {
            blame!("it returned {count} rows where it may return none");
        }
        let last = self.pages.last().and_then(|(_, owners)| owners.last()).copied();
        let next = last.map_or(0, |last| last as usize + 1 - self.items.start);
        let (rows, owners) = self.owned(effects.output, output, next)?;
        if !owners.is_sorted() || last > Some(owners[0]) {
            blame!("it returned rows out of the order of its input");
        }
        self.pages.push((rows, owners));
        Ok(())
    }

    fn write(&mut self, writes: abi::Writes) -> Result<()> {
        let (variable, schema) = self.shape.variable(writes.variable)?;
        let (rows, keys) = self.owned(writes.rows, schema, 0)?;
        let operation = |code: &u8| match (code, &variable.kind) {
            (0, _) => Some(Operation::Put),
            (1, StateKind::Map { .. }) => Some(Operation::Remove),
            (2, _) => Some(Operation::Clear),
            _ => None,
        };
        let codes = writes.operations.get(..keys.len());
        let Some(operations) = codes.and_then(|codes| codes.iter().map(operation).collect()) else {
            blame!("its writes to `{}` lack a valid operation for each row", variable.name);
        };
        if keys.is_empty() {
            return Ok(());
        }
        self.keys()?.write(Writes { variable: writes.variable as usize, keys, operations, rows })
    }

    /// Checks rows and their owners, who by default are the items from `next` on.
    fn owned(
        &mut self,
        owned: abi::OwnedRows,
        schema: &SchemaRef,
        next: usize,
    ) -> Result<(RecordBatch, Vec<u32>)> {
        self.held_bytes += owned.data.bytes() + 4 * owned.data.rows as usize + PAGE_COST;
        if self.held_bytes > self.shape.output_bytes {
            blame!("it produced more than the output limit of {} in one call", size(self.shape.output_bytes));
        }
        let rows = decode(owned.data, schema)?;
        let (count, start, items) = (rows.num_rows(), self.items.start, self.items.len());
        if owned.owners.is_empty() {
            if count > 0 && next + count > items {
                blame!("it returned {} rows for {items} input rows", next + count);
            }
            return Ok((rows, ((start + next) as u32..(start + next + count) as u32).collect()));
        }
        let Some(owners) = owned.owners.as_chunks().0.get(..count) else {
            blame!("it returned {count} rows but {} owners", owned.owners.len() / 4);
        };
        let owners = owners.iter().map(|bytes| u32::from_le_bytes(*bytes));
        self.item(owners.clone().max().unwrap_or(0))?;
        Ok((rows, owners.map(|owner| owner + start as u32).collect()))
    }

    /// Checks the end of the call.
    pub fn judge(&mut self, outcome: abi::Outcome) -> Result<Verdict> {
        self.accept(outcome.effects)?;
        let (start, handled) = (self.items.start, outcome.handled);
        if handled == 0 || handled as usize > self.items.len() {
            blame!("it claims to have handled {handled} of {} items", self.items.len());
        }
        if !outcome.failures.iter().map(|failed| failed.item).chain([handled]).is_sorted_by(|a, b| a < b) {
            blame!("its failures are out of order, or not among the items that it handled");
        }
        let mut verdict = Verdict { end: start + handled as usize, failures: Vec::new(), retry: None };
        for abi::ItemFailure { item, error } in outcome.failures {
            if error.retryable {
                (verdict.end, verdict.retry) = (start + item as usize, Some(error));
                break;
            }
            verdict.failures.push((start + item as usize, error));
        }
        for (rows, owners) in &mut self.pages {
            if !verdict.failures.is_empty() || owners.last().is_some_and(|last| *last as usize >= verdict.end)
            {
                let kept: Vec<bool> = owners.iter().map(|owner| verdict.keeps(*owner as usize)).collect();
                *rows = filter_record_batch(rows, &BooleanArray::from(kept))?;
                owners.retain(|owner| verdict.keeps(*owner as usize));
            }
        }
        self.pages.retain(|(_, owners)| !owners.is_empty());
        if matches!(self.shape.signature.kind, FunctionKind::Scalar | FunctionKind::Map) {
            self.check_one_each(verdict.end - start - verdict.failures.len())?;
        }
        Ok(verdict)
    }

    fn check_one_each(&self, expected: usize) -> Result<()> {
        let count: usize = self.pages.iter().map(|(_, owners)| owners.len()).sum();
        if count != expected {
            blame!("it returned {count} rows for {expected} input rows");
        }
        // Without an early exit, the comparison is vectorised.
        let rising = |owners: &[u32]| owners.iter().zip(&owners[1..]).fold(true, |all, (a, b)| all & (a < b));
        let distinct = self.pages.iter().all(|(_, owners)| rising(owners))
            && self.pages.is_sorted_by(|(_, a), (_, b)| a.last() < b.first());
        if !distinct {
            blame!("it returned more than one row for an input row");
        }
        Ok(())
    }

    /// Makes the effects of the items that succeeded real.
    pub fn commit(self, verdict: &Verdict, emit: &mut Emit<'_>) -> Result<()> {
        if let Items::Keys(_, keys) = self.all {
            keys.settle(&|key| verdict.keeps(key))?;
        }
        self.pages.into_iter().try_for_each(|(rows, owners)| emit(rows, owners.into()))
    }

    pub fn abandon(self) -> Result<()> {
        match self.all {
            Items::Keys(_, keys) => keys.settle(&|_| false),
            Items::Rows(_) => Ok(()),
        }
    }

    fn item(&self, item: u32) -> Result<usize> {
        if item as usize >= self.items.len() {
            blame!("it named item {item} of a call that has {}", self.items.len());
        }
        Ok(self.items.start + item as usize)
    }

    fn keys(&mut self) -> Result<&mut dyn Keys> {
        match &mut self.all {
            Items::Keys(_, keys) => Ok(&mut **keys),
            Items::Rows(_) => blame!("it used state, and is not a stateful function"),
        }
    }
}

/// Fewer rows, that should fit if `rows` took `bytes`.
fn fitting(rows: usize, bytes: usize) -> usize {
    (rows * (CALL_BYTES / 8 * 7) / bytes).max(1)
}

fn whole(batch: &RecordBatch) -> Result<abi::Table> {
    encode(batch, 0..batch.num_rows())
}

fn numbers(values: impl Iterator<Item = u32>) -> Vec<u8> {
    values.map(u32::to_le_bytes).collect::<Vec<_>>().into_flattened()
}
