//! The symmetric join of two streams.
//!
//! A row is matched against the other side's stored rows and then stored itself, under its key and
//! a serial number, with a flag that says whether it has matched. An outer join outputs a row that
//! has not when the watermark removes it.

use arrow::{
    array::RecordBatch,
    buffer::BooleanBuffer,
    datatypes::{DataType, SchemaRef},
};
use wasmill_expr::Expr;
use wasmill_model::{
    Result,
    types::{self, field},
};
use wasmill_sql::{JoinKind, JoinSide, Node, StreamJoin};
use wasmill_state::{
    Entry, Layout, OperatorState, Scans,
    codec::{Decoder, Encoder, I64_BYTES, Rows, write_i64},
};

use super::Matcher;
use crate::{
    Blueprint, Chunk, Distinct, OUTPUT_ROWS, Operator, Routing, Step, batch, event_time::Expiries, layout,
};

/// The flag, as the row codec writes a BOOLEAN.
const UNMATCHED: u8 = 1;
const MATCHED: u8 = 2;

pub(crate) fn blueprint(join: &StreamJoin, inputs: [SchemaRef; 2], node: &Node) -> Blueprint {
    let inputs = [0, 1].map(|side| {
        let columns = inputs[side].fields();
        types::schema(columns[..columns.len() - join.sides[side].unstored].to_vec())
    });
    let matcher = Matcher::new(&join.join, [&inputs[0], &inputs[1]], &node.schema);
    let routing = |side: usize| Routing { keys: matcher.key_columns(side), late: join.sides[side].late };
    let table = |side: usize| {
        let columns = inputs[side].fields();
        let keys = matcher.key_columns(side).into_iter().map(|column| &columns[column]);
        let keys = keys.map(|key| field(format!("key_{}", key.name()), key.data_type().clone()));
        let key = keys.chain(["batch_id", "serial"].map(|name| field(name, DataType::Int64))).collect();
        let value = [&[field("matched", DataType::Boolean)], &columns[..]].concat();
        let scans = Scans::Families { suffix: 2 * I64_BYTES };
        Layout { name: ["left", "right"][side].into(), scans, ..layout("joined rows", key, value) }
    };
    let (routings, tables) = (vec![routing(0), routing(1)], vec![table(0), table(1)]);
    let own_conditions = own_conditions(join.join.condition.as_ref(), inputs[0].fields().len());
    Blueprint {
        fingerprint: format!("a {:?} join", join.join.kind).to_lowercase(),
        tables,
        follows_watermark: join.sides.iter().any(|side| side.expiry.is_some()),
        ..Blueprint::of(
            "symmetricHashJoin",
            routings,
            Joiner { matcher, inputs, sides: join.sides, own_conditions, serial: 0 },
        )
    }
}

/// For each side, the parts of the condition that depend on its columns alone.
fn own_conditions(condition: Option<&Expr>, left_width: usize) -> [Vec<Expr>; 2] {
    let mut own = [Vec::new(), Vec::new()];
    for part in condition
        .cloned()
        .into_iter()
        .flat_map(Expr::into_conjuncts)
        .filter(|part| part.is_deterministic() && !part.calls_guests())
    {
        let columns = part.columns();
        if columns.iter().all(|column| *column < left_width) {
            own[0].push(part);
        } else if columns.iter().all(|column| *column >= left_width) {
            own[1].push(part.remap_columns(&|column| column - left_width));
        }
    }
    own
}

#[derive(Clone)]
struct Joiner {
    matcher: Matcher,
    inputs: [SchemaRef; 2],
    sides: [JoinSide; 2],
    own_conditions: [Vec<Expr>; 2],
    /// With the batch's id, it makes each stored key unique.
    serial: i64,
}

/// The other side's stored rows with a chunk's keys.
struct Candidates {
    rows: RecordBatch,
    /// For each of the chunk's distinct keys, where its rows end.
    ends: Vec<u32>,
    /// The rows whose flag matters and is not yet set: their positions and key groups, and their stored keys.
    unmatched: Vec<(usize, usize)>,
    unmatched_keys: Rows,
}

impl Operator for Joiner {
    fn push(
        &mut self,
        side: usize,
        mut chunk: Chunk,
        state: &mut OperatorState,
        step: &mut Step,
    ) -> Result<()> {
        let (count, stored) = (chunk.rows.num_rows(), &self.inputs[side]);
        chunk.rows = batch(stored, chunk.rows.columns()[..stored.fields().len()].to_vec(), count)?;
        let mut hopeful = BooleanBuffer::new_set(count);
        for condition in &self.own_conditions[side] {
            hopeful = &hopeful & step.output.test(condition, &chunk.rows)?.values();
        }
        let distinct = chunk.distinct();
        let matched = self.probe(side, (&chunk, &distinct), &hopeful, state, step)?;
        let (semi, outer) =
            (self.matcher.join.kind == JoinKind::Semi && side == 0, self.matcher.keeps_unmatched(side));
        if semi {
            self.matcher.output_alone(side, &chunk.rows, matched.iter().copied(), step.output)?;
        } else if outer {
            // As in Spark, a row that fails its own part of the condition does not wait for the watermark.
            self.matcher.output_alone(
                side,
                &chunk.rows,
                hopeful.iter().map(|hopeful| !hopeful),
                step.output,
            )?;
        }
        if let Some(nulls) = self.matcher.null_keys(side, &chunk.rows).filter(|_| !outer) {
            hopeful = &hopeful & nulls.inner();
        }
        let (values, expiries) =
            (Encoder::values(chunk.rows.columns())?, Expiries::new(&chunk.rows, self.sides[side].expiry)?);
        distinct.prefetch(state, side);
        let (mut key, mut value) = (Vec::new(), Vec::new());
        for (group, row) in
            chunk.each_row().filter(|(_, row)| hopeful.value(*row) && !(semi && matched[*row]))
        {
            key.clear();
            key.extend_from_slice(chunk.keys.get(row));
            write_i64(step.batch_id as i64, &mut key);
            write_i64(self.serial, &mut key);
            self.serial += 1;
            value.clear();
            value.push(if matched[row] { MATCHED } else { UNMATCHED });
            values.write(row, &mut value);
            state.group(group)[side].put_new((&key).into(), &value, expiries.of(row))?;
        }
        Ok(())
    }

    fn finish(&mut self, state: &mut OperatorState, step: &mut Step) -> Result<()> {
        let Some(watermark) = step.watermark else { return Ok(()) };
        for side in [0, 1] {
            let (outer, mut lonely) =
                (self.matcher.keeps_unmatched(side), Decoder::new(self.inputs[side].fields())?);
            let mut flush = |rows: &mut Decoder| {
                let count = rows.len();
                step.output.rows(self.matcher.alone(side, &rows.finish()?, count)?)
            };
            let mut leave = |entry: Entry| {
                if let (true, [UNMATCHED, row @ ..]) = (outer, entry.value) {
                    lonely.push(row)?;
                }
                if lonely.len() == OUTPUT_ROWS { flush(&mut lonely) } else { Ok(()) }
            };
            state.each(side).try_for_each(|table| table.expire(watermark, &mut leave))?;
            // The right side of a semi join has no place in the output.
            if outer {
                flush(&mut lonely)?;
            }
        }
        Ok(())
    }
}

impl Joiner {
    /// Matches the chunk against the other side, and says which of its rows found a partner.
    fn probe(
        &self,
        side: usize,
        (chunk, distinct): (&Chunk, &Distinct),
        hopeful: &BooleanBuffer,
        state: &mut OperatorState,
        step: &mut Step,
    ) -> Result<Vec<bool>> {
        let other = 1 - side;
        let found = self.candidates(other, chunk, distinct, state)?;
        let pairs = hopeful.set_indices().flat_map(|row| {
            let key = distinct.of_row[row];
            let start = key.checked_sub(1).map_or(0, |before| found.ends[before]);
            (start..found.ends[key])
                .map(move |stored| if side == 0 { [row as u32, stored] } else { [stored, row as u32] })
        });
        let rows = if side == 0 { [&chunk.rows, &found.rows] } else { [&found.rows, &chunk.rows] };
        let mut matched = rows.map(|rows| vec![false; rows.num_rows()]);
        self.matcher.run(rows, pairs, step.output, |pair| {
            (0..2).for_each(|side| matched[side][pair[side] as usize] = true)
        })?;

        let semi = self.matcher.join.kind == JoinKind::Semi;
        for (&(position, group), key) in found.unmatched.iter().zip(found.unmatched_keys.iter()) {
            let table = &mut state.group(group)[other];
            if !matched[other][position] {
                continue;
            } else if semi {
                table.remove(key)?;
            } else if let Some(entry) = table.get(key)? {
                let (value, expiry) = ([&[MATCHED], &entry.value[1..]].concat(), entry.expiry);
                table.put(key, &value, expiry)?;
            }
        }
        if semi && other == 0 {
            self.matcher.output_alone(0, &found.rows, matched[0].iter().copied(), step.output)?;
        }
        Ok(std::mem::take(&mut matched[side]))
    }

    fn candidates(
        &self,
        side: usize,
        chunk: &Chunk,
        distinct: &Distinct,
        state: &mut OperatorState,
    ) -> Result<Candidates> {
        let flagged =
            self.matcher.keeps_unmatched(side) || (self.matcher.join.kind == JoinKind::Semi && side == 0);
        let nulls = self.matcher.null_keys(1 - side, &chunk.rows);
        let mut rows = Decoder::new(self.inputs[side].fields())?;
        let (mut ends, mut unmatched, mut unmatched_keys) =
            (Vec::with_capacity(distinct.firsts.len()), Vec::new(), Rows::default());
        distinct.prefetch(state, side);
        for (key, group, row) in distinct.keys(chunk) {
            if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                state.group(group)[side].scan_family(key, |entry| {
                    if flagged && entry.value[0] == UNMATCHED {
                        unmatched.push((rows.len(), group));
                        unmatched_keys.push(entry.key);
                    }
                    rows.push(&entry.value[1..]).map(|_| true)
                })?;
            }
            ends.push(rows.len() as u32);
        }
        let count = rows.len();
        Ok(Candidates {
            rows: batch(&self.inputs[side], rows.finish()?, count)?,
            ends,
            unmatched,
            unmatched_keys,
        })
    }
}
