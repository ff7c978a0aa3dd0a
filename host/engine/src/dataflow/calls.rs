//! A task's calls into expressions and modules. A row for which a function fails goes no further.

use arrow::{
    array::{Array, ArrayRef, BooleanArray, RecordBatch, UInt32Array, new_null_array},
    compute::{concat, filter, filter_record_batch, take, take_arrays},
};
use wasmill_expr::{Context, Expr, Guests};
use wasmill_model::{Error, Reason, Result};
use wasmill_operators::batch;
use wasmill_sandbox::{Failure, Moment, Runner};
use wasmill_sql::{Call, NodeId};

use super::{
    FunctionSink,
    host::Opener,
    task::{Task, Writer},
};

struct Scalars<'a> {
    opener: Opener<'a>,
    runners: &'a mut [Option<Runner>],
    moment: Moment,
}

impl Guests for Scalars<'_> {
    fn call(&mut self, index: usize, arguments: RecordBatch) -> Result<(ArrayRef, Vec<(usize, String)>)> {
        let function = &self.opener.graph.plan.scalars[index];
        let (input, count) = (&function.signature.input, arguments.num_rows());
        let runner = match &mut self.runners[index] {
            Some(runner) => runner,
            empty => empty.insert(self.opener.open(function, input.clone())?),
        };
        let (mut pages, mut origins) = (Vec::new(), Vec::new());
        let failures = runner.transform(
            self.moment,
            &batch(input, arguments.columns().to_vec(), count)?,
            &mut |page, rows| {
                pages.push(page.column(0).clone());
                origins.push(rows);
                Ok(())
            },
        )?;
        let mut values = match &pages[..] {
            [] => new_null_array(function.signature.output.field(0).data_type(), 0),
            _ => concat(&pages.iter().map(|page| &**page).collect::<Vec<&dyn Array>>())?,
        };
        if !failures.is_empty() {
            let mut positions = vec![None; count];
            origins
                .iter()
                .flat_map(|rows| rows.values())
                .zip(0..)
                .for_each(|(row, at)| positions[*row as usize] = Some(at));
            values = take(&values, &UInt32Array::from(positions), None)?;
        }
        Ok((values, failures.into_iter().map(|failure| (failure.row, failure.error)).collect()))
    }
}

impl<'a> Task<'a> {
    fn opener(&self) -> Opener<'a> {
        Opener { graph: self.scene.graph, host: self.scene.host, partition: self.local.partition }
    }

    fn moment(&self, node: NodeId) -> Moment {
        let instants = self.scene.instants;
        instants.moment(self.scene.graph.watermark_at(node, self.scene.watermarks[node].current))
    }

    /// Evaluates something over `rows`. If functions failed, it also says which rows are left.
    fn compute<T>(
        &mut self,
        node: NodeId,
        rows: &RecordBatch,
        work: impl FnOnce(&mut Context) -> Result<T>,
    ) -> Result<(T, Option<BooleanArray>)> {
        let (step, moment) = (self.step(node), self.moment(node));
        let mut scalars = Scalars { opener: self.opener(), runners: &mut self.local.scalars, moment };
        let mut context = Context::new(moment.batch_time).with_guests(&mut scalars);
        let result = work(&mut context).map_err(|error| error.context(step))?;
        let failures = context.take_failures();
        if failures.is_empty() {
            return Ok((result, None));
        }
        let mut left = vec![true; rows.num_rows()];
        for (row, _, error) in failures {
            if std::mem::take(&mut left[row]) {
                self.letter(step, Reason::Function, &error, Some((rows, row)))?;
            }
        }
        Ok((result, Some(left.into())))
    }

    /// The rows that are left, the expressions' values for them, and their number.
    pub fn evaluate(
        &mut self,
        node: NodeId,
        expressions: &[Expr],
        mut rows: RecordBatch,
    ) -> Result<(RecordBatch, Vec<ArrayRef>, usize)> {
        let mut columns: Vec<ArrayRef> = Vec::with_capacity(expressions.len());
        for expression in expressions {
            let (column, left) = self.compute(node, &rows, |context| expression.evaluate(&rows, context))?;
            columns.push(column);
            if let Some(left) = left {
                rows = filter_record_batch(&rows, &left)?;
                columns = columns.iter().map(|column| filter(column, &left)).collect::<Result<_, _>>()?;
            }
        }
        let count = rows.num_rows();
        Ok((rows, columns, count))
    }

    pub fn test(&mut self, node: NodeId, condition: &Expr, rows: &RecordBatch) -> Result<BooleanArray> {
        let (passed, left) = self.compute(node, rows, |context| condition.evaluate_filter(rows, context))?;
        Ok(left.map_or(passed.clone(), |left| (passed.values() & left.values()).into()))
    }

    fn bury(&mut self, step: &str, rows: &RecordBatch, failures: Vec<Failure>) -> Result<()> {
        failures.iter().try_for_each(|failure| {
            self.letter(step, Reason::Function, &failure.error, Some((rows, failure.row)))
        })
    }

    pub fn map(&mut self, node: NodeId, call: &Call, keep: &[usize], rows: RecordBatch) -> Result<()> {
        let (schema, input) = (&self.scene.graph.plan.nodes[node].schema, &call.function.signature.input);
        let (rows, arguments, count) = self.evaluate(node, &call.arguments, rows)?;
        let kept = rows.project(keep)?;
        // The runner is out of its place while later nodes, which have their own, run inside its call.
        let mut runner = self.local.runners[node]
            .take()
            .map_or_else(|| self.opener().open(&call.function, input.clone()), Ok)?;
        let failures =
            runner.transform(self.moment(node), &batch(input, arguments, count)?, &mut |page, origins| {
                let columns = [&take_arrays(kept.columns(), &origins, None)?, page.columns()].concat();
                self.emit(node, batch(schema, columns, origins.len())?)
            })?;
        self.local.runners[node] = Some(runner);
        self.bury(self.step(node), &rows, failures)
    }

    pub fn for_each(&mut self, target: usize, sink: &FunctionSink, rows: RecordBatch) -> Result<()> {
        let (plan, moment, opener) =
            (&self.scene.graph.plan, self.scene.instants.moment(None), self.opener());
        let mut context = Context::new(moment.batch_time);
        let arguments = sink
            .arguments
            .iter()
            .map(|argument| argument.evaluate(&rows, &mut context))
            .collect::<Result<_>>()?;
        let runner = match &mut self.local.runners[plan.nodes.len() + target] {
            Some(runner) => runner,
            empty => empty.insert(opener.open(&sink.function, sink.input.clone())?),
        };
        let writer = match &mut self.local.writers[target] {
            Some(writer) => writer,
            empty => empty.insert(Writer::Function(runner.open_partition(moment)?)),
        };
        if matches!(writer, Writer::Function(false)) {
            return Ok(());
        }
        let failures =
            runner.transform(moment, &batch(&sink.input, arguments, rows.num_rows())?, &mut |_, _| Ok(()))?;
        match (plan.sinks.get(target), failures.first()) {
            (Some(planned), _) => self.bury(&planned.name, &rows, failures),
            (None, Some(failure)) => Err(Error::guest(&failure.error).context("deadLetters")),
            (None, None) => Ok(()),
        }
    }
}
