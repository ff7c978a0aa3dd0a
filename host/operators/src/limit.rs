//! LIMIT and OFFSET, over one batch or over the query's life.

use arrow::datatypes::DataType;
use wasmill_model::{Result, types::field};
use wasmill_sql::Node;
use wasmill_state::{
    NEVER, OperatorState,
    codec::{read_i64, write_i64},
};

use crate::{Blueprint, Chunk, Operator, Routing, Step, layout};

pub(crate) fn blueprint(skip: u64, fetch: Option<u64>, node: &Node) -> Blueprint {
    let durable = node.id.is_some();
    let limit =
        Limit { skip, end: fetch.map_or(u64::MAX, |fetch| skip.saturating_add(fetch)), durable, seen: 0 };
    let count = layout("limit", Vec::new(), vec![field("rows", DataType::Int64)]);
    Blueprint {
        tables: if durable { vec![count] } else { Vec::new() },
        ..Blueprint::of("globalLimit", vec![Routing::default()], limit)
    }
}

#[derive(Clone)]
struct Limit {
    skip: u64,
    end: u64,
    durable: bool,
    seen: u64,
}

impl Operator for Limit {
    fn push(&mut self, _: usize, chunk: Chunk, state: &mut OperatorState, step: &mut Step) -> Result<()> {
        let mut table = state.group(chunk.groups[0].0).first_mut().filter(|_| self.durable);
        if let Some(mut entry) = table.as_mut().map(|table| table.get(&[])).transpose()?.flatten() {
            self.seen = read_i64(&mut entry.value)? as u64;
        }
        let (before, after) = (self.seen, (self.seen + chunk.rows.num_rows() as u64).min(self.end));
        if after <= before {
            return Ok(());
        }
        self.seen = after;
        if let Some(table) = table {
            let mut value = Vec::new();
            write_i64(after as i64, &mut value);
            table.put(&[], &value, NEVER)?;
        }
        let from = self.skip.clamp(before, after);
        step.output.rows(chunk.rows.slice((from - before) as usize, (after - from) as usize))
    }

    fn finish(&mut self, _: &mut OperatorState, _: &mut Step) -> Result<()> {
        self.seen = 0;
        Ok(())
    }
}
