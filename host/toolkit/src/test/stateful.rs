//! Runs a stateful function through the engine's own operator, on state that is only in memory.

use std::sync::Arc;

use arrow::{
    array::{AsArray, BooleanArray, RecordBatch},
    datatypes::{Int64Type, SchemaRef, TimestampMicrosecondType},
};
use wasmill_expr::{Context, Expr};
use wasmill_model::{
    OutputMode, Result,
    function::{Signature, StateKind},
    refuse, suggest, types,
};
use wasmill_operators::{Chunk, Operator, Output, Routed, Runners, Step, batch, blueprint};
use wasmill_sandbox::{Moment, Runner};
use wasmill_sql::{Call, Function, Node, Op, Plan, Stateful};
use wasmill_state::{KEY_GROUPS, Layout, OperatorState, codec::Decoder};

use super::{Produced, rows, scenario::Test};

/// The name of the operator's table of timers.
pub const TIMERS: &str = "timers";

pub struct Machine {
    operator: Box<dyn Operator>,
    state: OperatorState,
    layouts: Vec<Layout>,
    signature: Signature,
    key: SchemaRef,
    /// The key columns, and then the function's own, which may repeat some of them.
    pub input: SchemaRef,
    /// Until the first step takes it.
    initial: Option<RecordBatch>,
}

struct Ready(Option<Runner>);

impl Runners for Ready {
    fn runner(&mut self, _: &Function) -> Result<Runner> {
        self.0.take().ok_or_else(|| wasmill_model::Error::bug("the operator asked for a second runner"))
    }
}

impl Output for Produced {
    fn rows(&mut self, rows: RecordBatch) -> Result<()> {
        self.rows.push(rows);
        Ok(())
    }

    fn test(&mut self, condition: &Expr, rows: &RecordBatch) -> Result<BooleanArray> {
        condition.evaluate_filter(rows, &mut Context::new(0))
    }

    fn failed(&mut self, _: &RecordBatch, error: &str) -> Result<()> {
        self.errors.push(error.into());
        Ok(())
    }
}

fn keyed(key: &SchemaRef, rest: &SchemaRef) -> SchemaRef {
    types::schema(key.fields().iter().chain(rest.fields()).cloned())
}

impl Machine {
    pub fn new(test: &Test, runner: Runner) -> Result<Self> {
        let signature = runner.signature().clone();
        let key = types::parse_schema(test.key.as_deref().unwrap_or_default())
            .map_err(|error| error.context("key"))?;
        if key.fields().is_empty() {
            refuse!("`{}` is stateful; give its key columns, such as `key: card STRING`", signature.name);
        }
        let initial = match (&test.initial_state, &signature.initial) {
            (Some(given), Some(columns)) => Some(rows::parse(&keyed(&key, columns), given)),
            (Some(_), None) => refuse!("`{}` takes no initial state; remove `initialState`", signature.name),
            (None, _) => None,
        };
        let initial = initial.transpose().map_err(|error| error.context("initialState"))?;
        let input = keyed(&key, &signature.input);
        let plan = plan(test, &signature, key.fields().len(), &input);
        let Some(blueprint) = blueprint(&plan, &plan.nodes[1])? else {
            return Err(wasmill_model::Error::bug("a stateful node has no operator"));
        };
        Ok(Self {
            operator: (blueprint.build)(&mut Ready(Some(runner)))?,
            state: OperatorState::new(0..KEY_GROUPS, &blueprint.tables),
            layouts: blueprint.tables,
            signature,
            key,
            input,
            initial,
        })
    }

    pub fn step(&mut self, moment: Moment, rows: RecordBatch, output: &mut Produced) -> Result<()> {
        let Moment { batch_id, batch_time, watermark } = moment;
        let mut step = Step { batch_id, batch_time, watermark, late_watermark: None, output };
        let key_columns = Vec::from_iter(0..self.key.fields().len());
        for (input, rows) in self.initial.take().map(|initial| (1, initial)).into_iter().chain([(0, rows)]) {
            Chunk::gather(&[Routed::new(rows, &key_columns)?], 0..KEY_GROUPS, &mut |chunk| {
                self.operator.push(input, chunk, &mut self.state, &mut step)
            })?;
        }
        self.operator.finish(&mut self.state, &mut step)
    }

    /// A variable's rows, each starting with the key, and how many columns group them.
    pub fn read(&mut self, name: &str) -> Result<(RecordBatch, usize)> {
        let Some(table) = self.layouts.iter().position(|layout| types::same_name(&layout.name, name)) else {
            if name == TIMERS {
                refuse!("there are timers only with a `timeMode`; give the test one");
            }
            let hint = suggest::hint(name, self.signature.state.iter().map(|variable| &*variable.name));
            refuse!("there is no state variable `{name}`; {hint}");
        };
        let mut entries = Vec::new();
        for group in self.state.each(table) {
            group.for_each(&mut |entry| {
                entries.push((entry.key.to_vec(), entry.value.to_vec()));
                Ok(())
            })?;
        }
        entries.sort();
        let layout = &self.layouts[table];
        let (mut keys, mut values) =
            (Decoder::new(layout.key.fields())?, Decoder::new(layout.value.fields())?);
        for (key, value) in &entries {
            keys.push(key).and(values.push(value))?;
        }
        let mut fields: Vec<_> = layout.key.fields().iter().cloned().zip(keys.finish()?).collect();
        match self.signature.state.get(table).map(|variable| &variable.kind) {
            // The rest of a list's stored key only keeps the elements in order.
            Some(StateKind::List) => fields.truncate(self.key.fields().len()),
            Some(_) => {}
            None => {
                let (field, millis) = &mut fields[self.key.fields().len()];
                let times = millis
                    .as_primitive::<Int64Type>()
                    .unary::<_, TimestampMicrosecondType>(|ms| ms.saturating_mul(1000));
                (*field, *millis) =
                    (types::field(field.name(), types::timestamp()), Arc::new(times.with_timezone("UTC")));
            }
        }
        let grouped_by = fields.len();
        fields.extend(layout.value.fields().iter().cloned().zip(values.finish()?));
        let (fields, columns): (Vec<_>, Vec<_>) = fields.into_iter().unzip();
        Ok((batch(&types::schema(fields), columns, entries.len())?, grouped_by))
    }
}

/// The input, and the function that reads it.
fn plan(test: &Test, signature: &Signature, key_width: usize, input: &SchemaRef) -> Plan {
    let arguments = input.fields().iter().enumerate().skip(key_width);
    let stateful = Stateful {
        call: Call {
            function: Function {
                module: String::new(),
                signature: signature.clone(),
                params: test.params.clone(),
            },
            arguments: arguments
                .map(|(place, field)| Expr::column(place, field.data_type().clone()))
                .collect(),
        },
        keys: (0..key_width).collect(),
        order_by: Vec::new(),
        time_mode: test.time_mode,
        late: None,
        output_time: None,
    };
    let node = |op, inputs, schema: &SchemaRef| Node {
        op,
        inputs,
        schema: schema.clone(),
        step: signature.name.clone(),
        streaming: true,
        mode: OutputMode::Update,
        id: None,
    };
    let nodes = vec![
        node(Op::Values(RecordBatch::new_empty(input.clone())), Vec::new(), input),
        node(Op::Stateful(stateful), vec![0], &signature.output),
    ];
    Plan { nodes, sinks: Vec::new(), scalars: Vec::new(), warnings: Vec::new() }
}
