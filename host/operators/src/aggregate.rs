//! Grouped aggregation.
//!
//! Accumulators cannot be peeked at or thinned out, so they serve as scratch for one chunk: the
//! touched keys' stored states are merged in, the rows are added, and the states are stored again.

use arrow::{
    array::{ArrayRef, AsArray, RecordBatch},
    datatypes::{FieldRef, SchemaRef},
};
use wasmill_model::{OutputMode, Result, time::Micros, types::field};
use wasmill_sql::{AggregateCall, Aggregation, Node};
use wasmill_state::{
    Entry, Key, NEVER, OperatorState, Table,
    codec::{Decoder, Encoder},
    key_group,
};

use crate::{
    Blueprint, Chunk, Combiner, OUTPUT_ROWS, Operator, Routing, Step, batch, event_time::Expiries, layout,
    pick,
};

pub(crate) fn blueprint(aggregation: &Aggregation, node: &Node) -> Blueprint {
    let calls = Calls::new(aggregation, node);
    let keys = node.schema.fields()[..aggregation.keys].to_vec();
    let routing = Routing { keys: (0..keys.len()).collect(), late: aggregation.event_time };
    let operator = Aggregator {
        calls: calls.clone(),
        keys: keys.clone(),
        event_time: aggregation.event_time,
        mode: node.mode,
    };
    Blueprint {
        fingerprint: calls.fingerprint(aggregation),
        combiner: Combiner::new(aggregation, &calls, node),
        tables: vec![layout("aggregate", keys, calls.state)],
        reads_changes: node.mode == OutputMode::Update,
        follows_watermark: node.mode != OutputMode::Complete,
        ..Blueprint::of("stateStoreSave", vec![routing.clone(), Routing { late: None, ..routing }], operator)
    }
}

/// An aggregation's functions, whose states lie side by side in one stored value.
#[derive(Clone)]
pub(crate) struct Calls {
    /// Each with the positions of its state's columns.
    calls: Vec<(AggregateCall, std::ops::Range<usize>)>,
    pub state: Vec<FieldRef>,
    output: SchemaRef,
}

impl Calls {
    pub fn new(aggregation: &Aggregation, node: &Node) -> Self {
        let (mut calls, mut state) = (Vec::new(), Vec::new());
        for (call, output) in aggregation.calls.iter().zip(&node.schema.fields()[aggregation.keys..]) {
            let parts = call.function.state_fields();
            calls.push((call.clone(), state.len()..state.len() + parts.len()));
            state.extend(parts.iter().map(|part| {
                let name = if parts.len() == 1 {
                    output.name().clone()
                } else {
                    format!("{}_{}", output.name(), part.name())
                };
                field(name, part.data_type().clone())
            }));
        }
        Self { calls, state, output: node.schema.clone() }
    }

    pub fn fingerprint(&self, aggregation: &Aggregation) -> String {
        let names: Vec<_> = self.calls.iter().map(|(call, _)| call.function.name().to_string()).collect();
        let closing = if aggregation.event_time.is_some() { "the watermark closes" } else { "never close" };
        format!("[{}] over groups that {closing}", names.join(", "))
    }

    /// The states of `total` groups, from earlier states and new rows, each with its group.
    pub fn fold(
        &self,
        earlier: &[(&[ArrayRef], &[usize])],
        rows: Option<(&RecordBatch, &[usize])>,
        total: usize,
    ) -> Result<Vec<ArrayRef>> {
        let mut states = Vec::with_capacity(self.state.len());
        for (call, columns) in &self.calls {
            let mut accumulator = call.function.accumulator()?;
            for (state, groups) in earlier {
                accumulator.merge(&state[columns.clone()], groups, total)?;
            }
            if let Some((rows, groups)) = rows {
                let filter = call.filter.map(|column| rows.column(column).as_boolean());
                accumulator.update(&pick(rows, &call.arguments), groups, filter, total)?;
            }
            states.extend(accumulator.state()?);
        }
        Ok(states)
    }

    /// Output rows from key columns and one state for each.
    pub fn evaluate(&self, mut columns: Vec<ArrayRef>, states: &mut Decoder) -> Result<RecordBatch> {
        let groups: Vec<usize> = (0..states.len()).collect();
        let states = states.finish()?;
        for (call, range) in &self.calls {
            let mut accumulator = call.function.accumulator()?;
            accumulator.merge(&states[range.clone()], &groups, groups.len())?;
            columns.push(accumulator.evaluate()?);
        }
        batch(&self.output, columns, groups.len())
    }
}

pub(crate) fn store(
    table: &mut Table,
    mode: OutputMode,
    key: Key,
    value: &[u8],
    expiry: Micros,
) -> Result<()> {
    if mode == OutputMode::Update {
        table.put_and_note(key, value, expiry)
    } else {
        table.put(key, value, expiry)
    }
}

/// Visits the groups that the output mode emits, and drops those that the watermark has closed.
pub(crate) fn drain(
    table: &mut Table,
    mode: OutputMode,
    watermark: Option<Micros>,
    emit: &mut dyn FnMut(Entry) -> Result<()>,
) -> Result<()> {
    let watermark = watermark.unwrap_or(Micros::MIN);
    match mode {
        OutputMode::Complete => table.for_each(emit),
        OutputMode::Update => table.take_noted(emit).and_then(|()| table.expire(watermark, &mut |_| Ok(()))),
        OutputMode::Append => table.expire(watermark, emit),
    }
}

#[derive(Clone)]
struct Aggregator {
    calls: Calls,
    keys: Vec<FieldRef>,
    event_time: Option<usize>,
    mode: OutputMode,
}

impl Operator for Aggregator {
    /// The second input has the rows of the [`Combiner`].
    fn push(&mut self, input: usize, chunk: Chunk, state: &mut OperatorState, _: &mut Step) -> Result<()> {
        let distinct = chunk.distinct();
        distinct.prefetch(state, 0);
        let (mut stored, mut stored_groups) = (Decoder::new(&self.calls.state)?, Vec::new());
        for (number, (key, group, _)) in distinct.keys(&chunk).enumerate() {
            if let Some(entry) = state.group(group)[0].get(key)? {
                stored.push(entry.value)?;
                stored_groups.push(number);
            }
        }
        let (stored, total) = (stored.finish()?, distinct.firsts.len());
        let (stored, groups) = ((&stored[..], &stored_groups[..]), &distinct.of_row[..]);
        let states = match input {
            0 => self.calls.fold(&[stored], Some((&chunk.rows, groups)), total)?,
            _ => {
                self.calls.fold(&[stored, (&chunk.rows.columns()[self.keys.len()..], groups)], None, total)?
            }
        };
        let expiries = Expiries::new(&chunk.rows, self.event_time.map(|column| (column, 0)))?;
        let values = Encoder::values(&states)?.rows(total);
        for ((key, group, row), value) in distinct.keys(&chunk).zip(values.iter()) {
            store(&mut state.group(group)[0], self.mode, key, value, expiries.of(row))?;
        }
        Ok(())
    }

    fn finish(&mut self, state: &mut OperatorState, step: &mut Step) -> Result<()> {
        if self.keys.is_empty() && state.groups().contains(&key_group(&[])) {
            self.touch_global(state)?;
        }
        let (mut keys, mut states) = (Decoder::new(&self.keys)?, Decoder::new(&self.calls.state)?);
        let mut emit = |entry: Entry| {
            keys.push(entry.key).and(states.push(entry.value))?;
            match states.len() {
                OUTPUT_ROWS => step.output.rows(self.calls.evaluate(keys.finish()?, &mut states)?),
                _ => Ok(()),
            }
        };
        for table in state.each(0) {
            drain(table, self.mode, step.watermark, &mut emit)?;
        }
        if states.is_empty() {
            Ok(())
        } else {
            step.output.rows(self.calls.evaluate(keys.finish()?, &mut states)?)
        }
    }
}

impl Aggregator {
    /// An aggregate without keys has a row in every batch, even before any input.
    fn touch_global(&self, state: &mut OperatorState) -> Result<()> {
        let table = &mut state.group(key_group(&[]))[0];
        let mut value = Vec::new();
        match table.get(&[])? {
            Some(entry) => value.extend_from_slice(entry.value),
            None => {
                let nothing = Decoder::new(&self.calls.state)?.finish()?;
                Encoder::values(&self.calls.fold(&[(&nothing, &[])], None, 1)?)?.write(0, &mut value);
            }
        }
        store(table, self.mode, (&[]).into(), &value, NEVER)
    }
}
