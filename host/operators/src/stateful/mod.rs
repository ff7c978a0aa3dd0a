//! `transformWithState`: a module's function over each key's rows, state and timers.
//!
//! The function sees all of a key's rows at once, so input is held until the step finishes. Then a
//! few key groups at a time are sorted into runs (`runs`) and shown to the sandbox, which reads and
//! changes their state (`variable`) in a way that can be undone for a key that fails (`access`).

mod access;
mod runs;
mod variable;

use std::{mem, sync::Arc};

use access::Access;
use arrow::{
    array::{AsArray, RecordBatch},
    compute::min,
    datatypes::{SchemaRef, TimestampMicrosecondType},
    row::{RowConverter, SortField},
};
use runs::{Held, Runs};
use variable::Variable;
use wasmill_expr::{Context, order::normalize};
use wasmill_model::{
    Error, Result,
    query::TimeMode,
    time::{self, Micros},
    types,
};
use wasmill_sandbox::{Moment, Phase, Runner};
use wasmill_sql::{Node, Stateful};
use wasmill_state::{
    NEVER, OperatorState,
    codec::{Decoder, I64_BYTES, Rows},
};

use crate::{Blueprint, Chunk, OUTPUT_ROWS, Operator, Routing, Runners, Step, batch};

pub(crate) fn blueprint(spec: &Stateful, input: &SchemaRef, node: &Node) -> Result<Blueprint> {
    let key = types::schema(spec.keys.iter().map(|column| input.fields()[*column].clone()));
    let mut inputs = vec![Routing { keys: spec.keys.clone(), late: spec.late }];
    if node.inputs.len() > 1 {
        inputs.push(Routing { keys: (0..spec.keys.len()).collect(), late: None });
    }
    let time_mode = match spec.time_mode {
        TimeMode::None => "none",
        TimeMode::ProcessingTime => "processingTime",
        TimeMode::EventTime => "eventTime",
    };
    let (spec, input, node) = (spec.clone(), input.clone(), node.clone());
    Ok(Blueprint {
        name: "transformWithStateExec",
        fingerprint: format!(
            "the key ({}) and timeMode {time_mode}",
            types::ddl(key.fields()).to_lowercase()
        ),
        inputs,
        tables: Variable::all(&spec)?.iter().map(|variable| variable.layout(&key)).collect(),
        reads_changes: false,
        holds_input: true,
        // As in Spark, a move of the watermark runs a batch whatever the time mode.
        follows_watermark: true,
        combiner: None,
        build: Box::new(move |runners| Ok(Box::new(Transform::new(&spec, &key, &input, &node, runners)?))),
    })
}

struct Transform {
    spec: Stateful,
    step: String,
    key: SchemaRef,
    output: SchemaRef,
    runner: Runner,
    /// In the order of the tables: those declared, and then the timers if the step has any.
    variables: Vec<Variable>,
    sorter: RowConverter,
    initial: Vec<Held>,
    input: Vec<Held>,
}

impl Transform {
    fn new(
        spec: &Stateful,
        key: &SchemaRef,
        input: &SchemaRef,
        node: &Node,
        runners: &mut dyn Runners,
    ) -> Result<Self> {
        let sort_field = |&(column, options): &(usize, _)| {
            SortField::new_with_options(input.field(column).data_type().clone(), options)
        };
        Ok(Self {
            spec: spec.clone(),
            step: node.step.clone(),
            key: key.clone(),
            output: node.schema.clone(),
            runner: runners.runner(&spec.call.function)?.keyed_by(key)?,
            variables: Variable::all(spec)?,
            sorter: RowConverter::new(spec.order_by.iter().map(sort_field).collect())?,
            initial: Vec::new(),
            input: Vec::new(),
        })
    }

    fn declared(&self) -> usize {
        self.spec.call.function.signature.state.len()
    }

    fn hold_input(&self, chunk: Chunk, batch_time: Micros) -> Result<Held> {
        let (call, rows, mut context) = (&self.spec.call, &chunk.rows, Context::new(batch_time));
        let arguments = call.arguments.iter().map(|argument| argument.evaluate(rows, &mut context));
        let sorted_by = self.spec.order_by.iter().map(|(column, _)| normalize(rows.column(*column)));
        let sorted_by = sorted_by.collect::<Result<Vec<_>>>()?;
        let order = (!sorted_by.is_empty()).then(|| self.sorter.convert_columns(&sorted_by));
        Ok(Held {
            key: rows.project(&self.spec.keys)?,
            arguments: batch(
                &call.function.signature.input,
                arguments.collect::<Result<_>>()?,
                rows.num_rows(),
            )?,
            order: order.transpose()?,
            chunk,
        })
    }

    /// For initial state and timers, whose rows start with the key.
    fn hold_keyed(&self, chunk: Chunk) -> Result<Held> {
        let columns = Vec::from_iter(0..chunk.rows.num_columns());
        let (key, rest) = columns.split_at(self.spec.keys.len());
        Ok(Held { key: chunk.rows.project(key)?, arguments: chunk.rows.project(rest)?, order: None, chunk })
    }

    fn run(&mut self, phase: Phase, held: &[Held], state: &mut OperatorState, step: &mut Step) -> Result<()> {
        let moment =
            Moment { batch_id: step.batch_id, batch_time: step.batch_time, watermark: step.watermark };
        let Self { spec, step: name, output, runner, variables, .. } = self;
        Runs::each(held, &mut |runs| {
            let mut access = Access::new(&runs, variables, state, moment);
            let failures = runner.process(moment, phase, &mut access, &mut |rows, _| {
                if let Some((column, watermark)) = spec.output_time.zip(step.late_watermark) {
                    check_event_times(&rows, column, watermark).map_err(|error| error.context(&name))?;
                }
                step.output.rows(batch(output, rows.columns().to_vec(), rows.num_rows())?)
            })?;
            for failure in failures {
                let rows = runs.offsets[failure.row]..runs.offsets[failure.row + 1];
                for start in rows.clone().step_by(OUTPUT_ROWS) {
                    let page =
                        runs.gather(start..rows.end.min(start + OUTPUT_ROWS), |held| &held.chunk.rows)?;
                    step.output.failed(&page, &failure.error)?;
                }
            }
            Ok(())
        })
    }

    /// Each group's due timers are taken out before any of them fires, so one that a timer sets in
    /// the past waits for the next step.
    fn fire_timers(&mut self, through: Micros, state: &mut OperatorState, step: &mut Step) -> Result<()> {
        let (table, last_group) = (self.declared(), state.groups().last());
        let (mut due, mut groups) = (Rows::default(), Vec::new());
        for group in state.groups() {
            let start = due.len();
            state.group(group)[table].expire(through, &mut |timer| {
                due.push(timer.key);
                Ok(())
            })?;
            if due.len() > start {
                groups.push((group, start..due.len()));
            }
            if due.len() >= OUTPUT_ROWS || (Some(group) == last_group && !due.is_empty()) {
                let chunk = self.timer_chunk(&mem::take(&mut due), mem::take(&mut groups))?;
                self.run(Phase::Timers, &[self.hold_keyed(chunk)?], state, step)?;
            }
        }
        Ok(())
    }

    /// Rows of the key and the expiry, in which each key's timers come earliest first.
    fn timer_chunk(&self, due: &Rows, groups: Vec<(usize, std::ops::Range<usize>)>) -> Result<Chunk> {
        let schema = Arc::clone(&self.variables[self.declared()].layout(&self.key).key);
        let mut timers: Vec<&[u8]> = due.iter().collect();
        groups.iter().for_each(|(_, rows)| timers[rows.clone()].sort_unstable());
        let (mut decoder, mut keys) = (Decoder::new(schema.fields())?, Rows::default());
        for timer in timers {
            decoder.push(timer)?;
            keys.push(&timer[..timer.len() - I64_BYTES]);
        }
        Ok(Chunk { rows: batch(&schema, decoder.finish()?, keys.len())?, keys, groups })
    }
}

impl Operator for Transform {
    fn push(&mut self, input: usize, chunk: Chunk, _: &mut OperatorState, step: &mut Step) -> Result<()> {
        match input {
            0 => self.input.push(self.hold_input(chunk, step.batch_time)?),
            _ => self.initial.push(self.hold_keyed(chunk)?),
        }
        Ok(())
    }

    fn finish(&mut self, state: &mut OperatorState, step: &mut Step) -> Result<()> {
        // With expired state gone first, no read needs to look at a TTL.
        for table in 0..self.declared() {
            state.each(table).try_for_each(|table| table.expire(step.batch_time, &mut |_| Ok(())))?;
        }
        let (initial, input) = (mem::take(&mut self.initial), mem::take(&mut self.input));
        self.run(Phase::Initial, &initial, state, step)?;
        self.run(Phase::Input, &input, state, step)?;
        let through = match self.spec.time_mode {
            TimeMode::None => None,
            TimeMode::ProcessingTime => Some(step.batch_time),
            TimeMode::EventTime => step.watermark,
        };
        through.map_or(Ok(()), |through| self.fire_timers(through, state, step))
    }

    fn next_wake(&self, state: &mut OperatorState) -> Option<Micros> {
        let tables = self.declared() + usize::from(self.spec.time_mode == TimeMode::ProcessingTime);
        (0..tables).map(|table| state.earliest_expiry(table)).min().filter(|time| *time != NEVER)
    }
}

/// Later operators would drop a row behind this watermark, so it is an error, as in Spark.
fn check_event_times(rows: &RecordBatch, column: usize, watermark: Micros) -> Result<()> {
    match rows.column(column).as_primitive_opt::<TimestampMicrosecondType>().and_then(min) {
        Some(oldest) if oldest < watermark => Err(Error::data(format!(
            "the function emitted a row whose `{}` is {}, older than the watermark {}; \
             name a column in `eventTimeColumn` that never lies behind the watermark",
            rows.schema_ref().field(column).name(),
            time::iso(oldest),
            time::iso(watermark)
        ))),
        _ => Ok(()),
    }
}
