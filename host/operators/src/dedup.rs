//! `dropDuplicates` and `dropDuplicatesWithinWatermark`: a key's first row passes.

use arrow::{
    array::{BooleanArray, BooleanBufferBuilder},
    compute::filter_record_batch,
    datatypes::SchemaRef,
};
use wasmill_model::Result;
use wasmill_sql::Dedup;
use wasmill_state::{Key, OperatorState};

use crate::{Blueprint, Chunk, Operator, Routing, Step, event_time::Expiries, layout};

pub(crate) fn blueprint(dedup: &Dedup, input: &SchemaRef) -> Blueprint {
    let keys = dedup.keys.iter().map(|column| input.fields()[*column].clone()).collect();
    let within = dedup.expiry.is_some_and(|(column, offset)| offset > 0 || !dedup.keys.contains(&column));
    let routing = Routing { keys: dedup.keys.clone(), late: dedup.late };
    Blueprint {
        tables: vec![layout("seen keys", keys, Vec::new())],
        follows_watermark: true,
        ..Blueprint::of(if within { "dedupeWithinWatermark" } else { "dedupe" }, vec![routing], dedup.clone())
    }
}

impl Operator for Dedup {
    fn push(&mut self, _: usize, chunk: Chunk, state: &mut OperatorState, step: &mut Step) -> Result<()> {
        let expiries = Expiries::new(&chunk.rows, self.expiry)?;
        let mut firsts = BooleanBufferBuilder::new(chunk.keys.len());
        for (group, rows) in &chunk.groups {
            let table = &mut state.group(*group)[0];
            let hashes: Vec<_> = rows.clone().map(|row| Key::from(chunk.keys.get(row)).hash).collect();
            table.prefetch(&hashes);
            for (row, hash) in rows.clone().zip(hashes) {
                firsts.append(table.put_if_absent(
                    Key { bytes: chunk.keys.get(row), hash },
                    &[],
                    expiries.of(row),
                )?);
            }
        }
        step.output.rows(filter_record_batch(&chunk.rows, &BooleanArray::from(firsts.finish()))?)
    }

    fn finish(&mut self, state: &mut OperatorState, step: &mut Step) -> Result<()> {
        let Some(watermark) = step.watermark else { return Ok(()) };
        state.each(0).try_for_each(|table| table.expire(watermark, &mut |_| Ok(())))
    }
}
