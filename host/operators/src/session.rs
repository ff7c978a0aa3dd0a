//! Aggregation over session windows.
//!
//! A session is stored under its key and start. New rows and the key's stored sessions are swept
//! together in order of their starts, and whatever overlaps or touches becomes one session.

use std::sync::Arc;

use arrow::{
    array::{AsArray, RecordBatch, StructArray},
    datatypes::{DataType, FieldRef, Fields, TimestampMicrosecondType},
};
use wasmill_model::{OutputMode, Result, time::Micros, types::field};
use wasmill_sql::{Aggregation, Node};
use wasmill_state::{
    Entry, Layout, NEVER, OperatorState, Scans,
    codec::{Decoder, Encoder, I64_BYTES, read_i64, write_i64},
};

use crate::{
    Blueprint, Chunk, OUTPUT_ROWS, Operator, Routing, Step,
    aggregate::{Calls, drain, store},
    layout, take,
};

pub(crate) fn blueprint(aggregation: &Aggregation, node: &Node) -> Blueprint {
    let calls = Calls::new(aggregation, node);
    let column = aggregation.keys - 1;
    let DataType::Struct(window) = node.schema.field(column).data_type().clone() else {
        unreachable!("a session's last key is a window")
    };
    let bound = |name: &str| field(name, window[0].data_type().clone());
    let key = [&node.schema.fields()[..column], &[bound("session_start")]].concat();
    let end = bound("session_end");
    let table = layout("sessions", key.clone(), [std::slice::from_ref(&end), &calls.state].concat());
    let routing = Routing { keys: (0..column).collect(), late: aggregation.event_time };
    let closes = aggregation.event_time.is_some();
    Blueprint {
        fingerprint: calls.fingerprint(aggregation),
        tables: vec![Layout { scans: Scans::Families { suffix: I64_BYTES }, ..table }],
        reads_changes: node.mode == OutputMode::Update,
        follows_watermark: closes,
        ..Blueprint::of(
            "sessionWindowStateStoreSaveExec",
            vec![routing],
            Sessions { calls, column, key, end, window, closes, mode: node.mode },
        )
    }
}

#[derive(Clone)]
struct Sessions {
    calls: Calls,
    /// The input's window column.
    column: usize,
    key: Vec<FieldRef>,
    end: FieldRef,
    window: Fields,
    closes: bool,
    mode: OutputMode,
}

struct Session {
    group: usize,
    /// A row with its key.
    row: usize,
    start: Micros,
    end: Micros,
}

impl Operator for Sessions {
    fn push(&mut self, _: usize, chunk: Chunk, state: &mut OperatorState, _: &mut Step) -> Result<()> {
        let windows = chunk.rows.column(self.column).as_struct();
        let [starts, ends] =
            [0, 1].map(|i| windows.column(i).as_primitive::<TimestampMicrosecondType>().values());
        let distinct = chunk.distinct();
        distinct.prefetch(state, 0);
        let (mut order, run_ends) = distinct.runs();

        let mut sessions: Vec<Session> = Vec::new();
        let (mut stored, mut session_of_stored) = (Decoder::new(&self.calls.state)?, Vec::new());
        let mut session_of_row = Vec::with_capacity(order.len());
        let (mut old, mut key) = (Vec::new(), Vec::new());
        for ((family, group, row), run_end) in distinct.keys(&chunk).zip(run_ends) {
            let rows = &mut order[session_of_row.len()..run_end];
            rows.sort_by_key(|row| starts[*row as usize]);
            let (from, to) = (
                starts[rows[0] as usize],
                rows.iter().map(|row| ends[*row as usize]).fold(Micros::MIN, Micros::max),
            );
            let (prefix, table) = (family.bytes, &mut state.group(group)[0]);
            old.clear();
            table.scan_family(family, |mut entry| {
                let (start, end) = (read_i64(&mut &entry.key[prefix.len()..])?, read_i64(&mut entry.value)?);
                if start <= to && end >= from {
                    stored.push(entry.value)?;
                    old.push((start, end));
                }
                Ok(start <= to)
            })?;

            let first = sessions.len();
            let mut add = |start: Micros, end: Micros| {
                match sessions[first..].last_mut() {
                    Some(open) if start <= open.end => open.end = open.end.max(end),
                    _ => sessions.push(Session { group, row, start, end }),
                }
                (sessions.len() - 1, sessions[sessions.len() - 1].start)
            };
            let mut rows = rows.iter().map(|row| (starts[*row as usize], ends[*row as usize])).peekable();
            for &(start, end) in &old {
                while let Some(window) = rows.next_if(|window| window.0 < start) {
                    session_of_row.push(add(window.0, window.1).0);
                }
                let (session, new_start) = add(start, end);
                session_of_stored.push(session);
                if new_start != start {
                    table.remove(stored_key(&mut key, prefix, start))?;
                }
            }
            session_of_row.extend(rows.map(|window| add(window.0, window.1).0));
        }

        let sorted = take(&chunk.rows, &order.into())?;
        let states = self.calls.fold(
            &[(&stored.finish()?, &session_of_stored)],
            Some((&sorted, &session_of_row)),
            sessions.len(),
        )?;
        let (states, mut value) = (Encoder::values(&states)?, Vec::new());
        for (number, session) in sessions.into_iter().enumerate() {
            value.clear();
            write_i64(session.end, &mut value);
            states.write(number, &mut value);
            let key = stored_key(&mut key, chunk.keys.get(session.row), session.start);
            let expiry = if self.closes { session.end } else { NEVER };
            store(&mut state.group(session.group)[0], self.mode, key.into(), &value, expiry)?;
        }
        Ok(())
    }

    fn finish(&mut self, state: &mut OperatorState, step: &mut Step) -> Result<()> {
        let mut decoders = [
            Decoder::new(&self.key)?,
            Decoder::new(std::slice::from_ref(&self.end))?,
            Decoder::new(&self.calls.state)?,
        ];
        let mut emit = |entry: Entry| {
            let [keys, ends, states] = &mut decoders;
            keys.push(entry.key).and(states.push(ends.push(entry.value)?))?;
            if keys.len() == OUTPUT_ROWS { step.output.rows(self.output(&mut decoders)?) } else { Ok(()) }
        };
        for table in state.each(0) {
            drain(table, self.mode, step.watermark, &mut emit)?;
        }
        if decoders[0].is_empty() { Ok(()) } else { step.output.rows(self.output(&mut decoders)?) }
    }
}

fn stored_key<'a>(buffer: &'a mut Vec<u8>, key: &[u8], start: Micros) -> &'a [u8] {
    buffer.clear();
    buffer.extend_from_slice(key);
    write_i64(start, buffer);
    buffer
}

impl Sessions {
    fn output(&self, [keys, ends, states]: &mut [Decoder; 3]) -> Result<RecordBatch> {
        let mut columns = [keys.finish()?, ends.finish()?].concat();
        let window = StructArray::try_new(self.window.clone(), columns.split_off(self.column), None)?;
        columns.push(Arc::new(window));
        self.calls.evaluate(columns, states)
    }
}
