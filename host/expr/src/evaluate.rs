//! Evaluates a tree over a batch.
//!
//! Inside, an array of one row stands for that value in every row, so a constant is expanded only
//! if it is the whole answer. A guarded branch runs in a narrower [`Frame`], which gathers just the
//! columns that the branch reads.

use std::{cell::RefCell, sync::Arc};

use arrow::{
    array::*,
    buffer::BooleanBuffer,
    compute::{and_kleene, concat, interleave, or_kleene, prep_null_mask_filter, take},
    datatypes::UInt32Type,
};
use hashbrown::HashSet;
use wasmill_model::{Error, Result, time::Micros};

use crate::{
    Call, Expr, GuestCall, Lambda, Reader,
    kernel::{Args, expand},
};

/// A lambda gets a copy of an outer value for each element. If that may be an array or a string, it is
/// applied to this many elements at a time, so that memory does not grow with the square of the length.
const CAPTURE_COPIES: usize = 256;

/// The scalar functions of modules.
pub trait Guests {
    /// Gives a value for each row. A row that failed is NULL, and is listed with its error.
    fn call(&mut self, function: usize, arguments: RecordBatch) -> Result<(ArrayRef, Vec<(usize, String)>)>;
}

pub struct Context<'a> {
    batch_time: Micros,
    guests: Option<&'a mut dyn Guests>,
    failures: Vec<(usize, usize, String)>,
    failed_rows: HashSet<usize>,
}

impl<'a> Context<'a> {
    pub fn new(batch_time: Micros) -> Self {
        Self { batch_time, guests: None, failures: Vec::new(), failed_rows: HashSet::new() }
    }

    pub fn with_guests(self, guests: &'a mut dyn Guests) -> Self {
        Self { guests: Some(guests), ..self }
    }

    /// The row, the function and the error of each row's first failed guest call, in row order.
    /// Until this is called, later expressions skip those rows, so call it before another batch.
    pub fn take_failures(&mut self) -> Vec<(usize, usize, String)> {
        self.failed_rows.clear();
        self.failures.sort_by_key(|(row, ..)| *row);
        std::mem::take(&mut self.failures)
    }
}

impl Expr {
    pub fn evaluate(&self, batch: &RecordBatch, context: &mut Context) -> Result<ArrayRef> {
        let frame = Frame { rows: batch.num_rows(), origins: None, variables: Vec::new() };
        Evaluator { batch, context: RefCell::new(context) }.full(self, &frame)
    }

    /// Evaluates a condition, with false for NULL.
    pub fn evaluate_filter(&self, batch: &RecordBatch, context: &mut Context) -> Result<BooleanArray> {
        let values = self.evaluate(batch, context)?;
        let values = values.as_boolean_opt().ok_or_else(|| Error::bug(format!("{self} is no condition")))?;
        Ok(if values.nulls().is_some() { prep_null_mask_filter(values) } else { values.clone() })
    }
}

/// The rows that a node is evaluated for: those that a guard let through, or one for each element
/// that a lambda is applied to.
struct Frame {
    rows: usize,
    /// Each row's place in the batch, unless this is the whole batch.
    origins: Option<UInt32Array>,
    /// By slot. Of two with the same slot, the later is in scope.
    variables: Vec<(usize, ArrayRef)>,
}

impl Frame {
    /// Some of the rows, with the variables that `expr` reads.
    fn select(&self, rows: &UInt32Array, expr: &Expr) -> Result<Self> {
        let origins = match &self.origins {
            Some(origins) => take(origins, rows, None)?.as_primitive::<UInt32Type>().clone(),
            None => rows.clone(),
        };
        let is_read =
            |wanted| expr.any(&|node| matches!(node, Expr::Variable { slot, .. } if *slot == wanted));
        let variables = self
            .variables
            .iter()
            .filter(|(slot, _)| is_read(*slot))
            .map(|(slot, values)| Ok((*slot, select(values, rows)?)));
        Ok(Self { rows: rows.len(), origins: Some(origins), variables: variables.collect::<Result<_>>()? })
    }

    fn origin(&self, row: usize) -> usize {
        self.origins.as_ref().map_or(row, |origins| origins.value(row) as usize)
    }

    fn all_rows(&self) -> Vec<u32> {
        (0..self.rows as u32).collect()
    }
}

fn select(values: &ArrayRef, rows: &UInt32Array) -> Result<ArrayRef> {
    Ok(if values.len() == 1 { values.clone() } else { take(values, rows, None)? })
}

/// Puts an answer together from parts that were evaluated for different rows.
struct Patchwork {
    parts: Vec<ArrayRef>,
    picks: Vec<(usize, usize)>,
}

impl Patchwork {
    /// Every row starts as NULL.
    fn new(expr: &Expr, frame: &Frame) -> Self {
        Self { parts: vec![new_null_array(expr.data_type(), 1)], picks: vec![(0, 0); frame.rows] }
    }

    fn place(&mut self, values: ArrayRef, rows: &[u32]) {
        let step = usize::from(values.len() != 1);
        for (position, row) in rows.iter().enumerate() {
            self.picks[*row as usize] = (self.parts.len(), position * step);
        }
        self.parts.push(values);
    }

    fn finish(self) -> Result<ArrayRef> {
        Ok(interleave(&self.parts.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &self.picks)?)
    }
}

/// Splits `rows` by a test of each one's position.
fn split(rows: &[u32], test: impl Fn(usize) -> bool) -> (Vec<u32>, Vec<u32>) {
    let (mut passed, mut others) = (Vec::new(), Vec::new());
    for (position, row) in rows.iter().enumerate() {
        if test(position) { passed.push(*row) } else { others.push(*row) }
    }
    (passed, others)
}

/// Puts each value at its row. The other rows are arbitrary.
fn spread(values: &BooleanArray, rows: &[u32], length: usize) -> BooleanArray {
    let spread = |bits: &BooleanBuffer| {
        let mut all = BooleanBufferBuilder::new(length);
        all.append_n(length, false);
        bits.set_indices().for_each(|position| all.set_bit(rows[position] as usize, true));
        all.finish()
    };
    BooleanArray::new(spread(values.values()), values.nulls().map(|nulls| spread(nulls.inner()).into()))
}

struct Evaluator<'a, 'g> {
    batch: &'a RecordBatch,
    context: RefCell<&'a mut Context<'g>>,
}

impl Evaluator<'_, '_> {
    fn full(&self, expr: &Expr, frame: &Frame) -> Result<ArrayRef> {
        match frame.rows {
            0 => Ok(new_empty_array(expr.data_type())),
            rows => expand(&self.values(expr, frame)?, rows),
        }
    }

    fn values(&self, expr: &Expr, frame: &Frame) -> Result<ArrayRef> {
        match expr {
            Expr::Column { index, .. } => {
                let column = self.batch.columns().get(*index).ok_or_else(|| unbound(expr))?;
                frame.origins.as_ref().map_or_else(|| Ok(column.clone()), |rows| select(column, rows))
            }
            Expr::Literal(literal) => Ok(literal.array.clone()),
            Expr::Variable { slot, .. } => {
                let bound = frame.variables.iter().rfind(|(bound, _)| bound == slot);
                Ok(bound.ok_or_else(|| unbound(expr))?.1.clone())
            }
            Expr::BatchTime => {
                let time = TimestampMicrosecondArray::from(vec![self.context.borrow().batch_time]);
                Ok(Arc::new(time.with_data_type(expr.data_type().clone())))
            }
            // The kernel evaluates it, through `Args::apply`.
            Expr::Lambda(_) => Ok(Arc::new(BooleanArray::from(vec![true]))),
            Expr::Call(call) => self.on_live_rows(expr, &call.arguments, frame, &|columns, frame| {
                self.call(call, columns, frame)
            }),
            Expr::Guest(call) => self.on_live_rows(expr, &call.arguments, frame, &|columns, frame| {
                self.guest(call, columns, frame)
            }),
            Expr::And(left, right) => self.connective(false, left, right, frame),
            Expr::Or(left, right) => self.connective(true, left, right, frame),
            Expr::Case { branches, otherwise } => self.case(branches, otherwise, frame),
            Expr::Coalesce(values) => self.coalesce(values, frame),
        }
    }

    /// Evaluates for some of the frame's rows, given in order. There is at least one.
    fn values_at(&self, expr: &Expr, frame: &Frame, rows: &[u32]) -> Result<ArrayRef> {
        match rows.len() == frame.rows || expr.as_literal().is_some() {
            true => self.values(expr, frame),
            false => self.values(expr, &frame.select(&rows.to_vec().into(), expr)?),
        }
    }

    /// Evaluates the arguments, and then runs a call for the rows that no guest has failed on.
    fn on_live_rows(
        &self,
        expr: &Expr,
        arguments: &[Expr],
        frame: &Frame,
        run: &dyn Fn(&[ArrayRef], &Frame) -> Result<ArrayRef>,
    ) -> Result<ArrayRef> {
        let columns: Vec<_> = arguments.iter().map(|a| self.values(a, frame)).collect::<Result<_>>()?;
        if self.context.borrow().failed_rows.is_empty() {
            return run(&columns, frame);
        }
        let is_live = |row| !self.context.borrow().failed_rows.contains(&frame.origin(row));
        let live = UInt32Array::from(split(&frame.all_rows(), is_live).0);
        let mut answer = Patchwork::new(expr, frame);
        if !live.is_empty() {
            let columns: Vec<_> =
                columns.iter().map(|column| select(column, &live)).collect::<Result<_>>()?;
            answer.place(run(&columns, &frame.select(&live, expr)?)?, live.values());
        }
        answer.finish()
    }

    fn call(&self, call: &Call, columns: &[ArrayRef], frame: &Frame) -> Result<ArrayRef> {
        let apply =
            |argument: usize, rows: &UInt32Array, parameters: &[ArrayRef]| match &call.arguments[argument] {
                Expr::Lambda(lambda) => self.lambda(lambda, frame, rows, parameters),
                other => Err(unbound(other)),
            };
        let varies = call.random
            || columns.iter().any(|column| column.len() != 1)
            || call.arguments.iter().any(|argument| matches!(argument, Expr::Lambda(_)));
        let mut args = Args::new(call, columns, if varies { frame.rows } else { 1 });
        args.apply = Some(&apply);
        args.run()
    }

    fn lambda(
        &self,
        lambda: &Lambda,
        frame: &Frame,
        rows: &UInt32Array,
        parameters: &[ArrayRef],
    ) -> Result<ArrayRef> {
        let part = |start: usize, length: usize| {
            let mut inner = frame.select(&rows.slice(start, length), &lambda.body)?;
            let declared = parameters.iter().take(lambda.parameters.len()).map(|p| p.slice(start, length));
            inner.variables.extend((lambda.first_slot..).zip(declared));
            self.full(&lambda.body, &inner)
        };
        let is_large_capture = |node: &Expr| {
            let is_outer = match node {
                Expr::Variable { slot, .. } => *slot < lambda.first_slot,
                other => other.as_column().is_some(),
            };
            is_outer && node.data_type().primitive_width().is_none()
        };
        if rows.len() <= CAPTURE_COPIES || !lambda.body.any(&is_large_capture) {
            return part(0, rows.len());
        }
        let starts = (0..rows.len()).step_by(CAPTURE_COPIES);
        let parts = starts
            .map(|start| part(start, CAPTURE_COPIES.min(rows.len() - start)))
            .collect::<Result<Vec<_>>>()?;
        Ok(concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
    }

    fn guest(&self, call: &GuestCall, columns: &[ArrayRef], frame: &Frame) -> Result<ArrayRef> {
        let columns = columns.iter().map(|column| expand(column, frame.rows)).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(frame.rows));
        let arguments = RecordBatch::try_new_with_options(call.input.clone(), columns, &options)?;
        let context = &mut **self.context.borrow_mut();
        let Some(guests) = &mut context.guests else {
            return Err(Error::invalid(format!(
                "`{}` cannot be called here; compute it in an earlier SELECT",
                call.name
            )));
        };
        let (values, failures) = guests.call(call.function, arguments)?;
        for (row, error) in failures {
            if context.failed_rows.insert(frame.origin(row)) {
                context.failures.push((frame.origin(row), call.function, error));
            }
        }
        Ok(values)
    }

    /// AND, which a false decides, or OR, which a true decides.
    fn connective(&self, deciding: bool, left: &Expr, right: &Expr, frame: &Frame) -> Result<ArrayRef> {
        let first = self.full(left, frame)?;
        let second = if right.is_harmless() {
            self.full(right, frame)?
        } else {
            let known = first.as_boolean();
            let open = if deciding { !known.values() } else { known.values().clone() };
            let open = known.nulls().map_or(open.clone(), |nulls| &open | &!nulls.inner());
            let rows: Vec<u32> = open.set_indices_u32().collect();
            if rows.is_empty() {
                return Ok(first);
            }
            let values = expand(&self.values_at(right, frame, &rows)?, rows.len())?;
            Arc::new(spread(values.as_boolean(), &rows, frame.rows))
        };
        let combine = if deciding { or_kleene } else { and_kleene };
        Ok(Arc::new(combine(first.as_boolean(), second.as_boolean())?))
    }

    fn case(&self, branches: &[(Expr, Expr)], otherwise: &Expr, frame: &Frame) -> Result<ArrayRef> {
        let (mut answer, mut open) = (Patchwork::new(otherwise, frame), frame.all_rows());
        let arms = branches.iter().map(|(when, then)| (Some(when), then)).chain([(None, otherwise)]);
        for (when, then) in arms {
            let taken;
            (taken, open) = match when {
                Some(when) => {
                    let condition = self.values_at(when, frame, &open)?;
                    let condition = Reader::new(&condition);
                    split(&open, |position| condition.is_true(position))
                }
                None => (open, Vec::new()),
            };
            if taken.len() == frame.rows {
                return self.values(then, frame);
            } else if !taken.is_empty() {
                answer.place(self.values_at(then, frame, &taken)?, &taken);
            }
            if open.is_empty() {
                break;
            }
        }
        answer.finish()
    }

    fn coalesce(&self, choices: &[Expr], frame: &Frame) -> Result<ArrayRef> {
        let first = self.values(&choices[0], frame)?;
        if first.logical_null_count() == 0 {
            return Ok(first);
        }
        let (mut answer, mut open) = (Patchwork::new(&choices[0], frame), frame.all_rows());
        let mut values = first;
        for next in &choices[1..] {
            answer.place(values.clone(), &open);
            let reader = Reader::new(&values);
            open = split(&open, |position| reader.is_null(position)).0;
            if open.is_empty() {
                return answer.finish();
            }
            values = self.values_at(next, frame, &open)?;
        }
        answer.place(values, &open);
        answer.finish()
    }
}

fn unbound(expr: &Expr) -> Error {
    Error::bug(format!("{expr} refers to nothing"))
}
