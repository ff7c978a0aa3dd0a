//! Feeds one function with rows or keys, and decides what each failure means.

use std::{sync::Arc, time::Duration};

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use parking_lot::Mutex;
use tracing::Level;
use wasmill_model::{
    Error, Result,
    function::{FunctionKind, Signature},
    refuse, types,
};

use crate::{
    Context, Emit, Failure, Keys, Module, Moment, Phase, abi,
    call::{Call, Items, Request, Shape, Verdict},
    columns,
    console::Console,
    host::Limit,
    instance::{Fault, Instance},
    lent::lend,
    pace::{Backoff, Pace},
};

/// One partition of one function. It needs a thread with 1 MiB of stack to spare.
pub struct Runner {
    shape: Shape,
    pace: Pace,
    worker: Worker,
}

impl Runner {
    pub(crate) fn new(
        module: Arc<Module>,
        signature: Signature,
        params: String,
        input: SchemaRef,
        context: Context,
    ) -> Result<Self> {
        let is_sink = matches!(signature.kind, FunctionKind::Foreach | FunctionKind::ForeachBatch);
        let takes_all = is_sink && signature.input.fields().is_empty();
        let declared = if takes_all { input.fields() } else { signature.input.fields() };
        if !declared.iter().map(|f| f.data_type()).eq(input.fields().iter().map(|f| f.data_type())) {
            let (label, given) = (&context.label, types::ddl(input.fields()));
            refuse!("function `{label}` takes ({}) and is given ({given})", types::ddl(declared));
        }
        columns::check_types(declared)?;
        let limits = &module.sandbox.limits;
        let start = abi::Context {
            query_id: context.query_id.clone(),
            partition: context.partition as u32,
            input: types::ddl(declared),
            key: String::new(),
            extras: Vec::new(),
        };
        Ok(Self {
            pace: if signature.kind == FunctionKind::ForeachBatch { Pace::full() } else { Pace::cautious() },
            worker: Worker {
                name: signature.name.clone(),
                console: Console::new(context.log.clone(), limits.log_bytes_per_second),
                module: module.clone(),
                params,
                start,
                context,
                instance: None,
                is_sink,
                partition_open: false,
                retry_time: limits.retry_time,
            },
            shape: Shape::new(signature, limits.output_bytes),
        })
    }

    /// Gives a stateful function its key columns.
    pub fn keyed_by(mut self, key: &SchemaRef) -> Result<Self> {
        columns::check_types(key.fields())?;
        self.worker.start.key = types::ddl(key.fields());
        Ok(self)
    }

    /// Gives up on retryable errors sooner than the limits say.
    pub fn retrying_for(mut self, time: Duration) -> Self {
        self.worker.retry_time = self.worker.retry_time.min(time);
        self
    }

    pub fn signature(&self) -> &Signature {
        &self.shape.signature
    }

    /// Runs a function that has no state. Output comes in the order of the input, in any number of
    /// pages, and a row that failed has none.
    pub fn transform(
        &mut self,
        moment: Moment,
        rows: &RecordBatch,
        emit: &mut Emit<'_>,
    ) -> Result<Vec<Failure>> {
        self.run(moment, Items::Rows(rows), emit)
    }

    /// Runs a stateful function. Output rows and failures are numbered by key.
    pub fn process(
        &mut self,
        moment: Moment,
        phase: Phase,
        keys: &mut dyn Keys,
        emit: &mut Emit<'_>,
    ) -> Result<Vec<Failure>> {
        self.run(moment, Items::Keys(phase, keys), emit)
    }

    /// Comes before a sink's rows in each batch. `false` means that the sink does not want them.
    pub fn open_partition(&mut self, moment: Moment) -> Result<bool> {
        self.worker.partition_open = false;
        let wanted = self.worker.insist(|worker| open(worker.ready(moment)?, moment))?;
        self.worker.partition_open = true;
        Ok(wanted)
    }

    pub fn close_partition(&mut self, moment: Moment, error: Option<&str>) -> Result<()> {
        let closed = self.worker.close(moment, error);
        self.worker.partition_open = false;
        closed
    }

    fn run(&mut self, moment: Moment, mut items: Items<'_>, emit: &mut Emit<'_>) -> Result<Vec<Failure>> {
        let Self { shape, pace, worker } = self;
        let (mut failures, mut backoff) = (Vec::new(), Backoff::default());
        let (mut next, mut alone_until) = (0, 0);
        while next < items.count() {
            worker.context.signal.check()?;
            worker.insist(|worker| worker.ready(moment).map(drop))?;
            let most_items = if next < alone_until { 1 } else { usize::MAX };
            let (mut call, request) = Call::prepare(shape, items.reborrow(), next, most_items, pace.rows)?;
            let (sent, aged) =
                (call.items.clone(), worker.instance.as_ref().is_some_and(Instance::has_had_rows));
            let verdict = match worker.attempt(moment, &mut call, &request) {
                Ok((verdict, time_used)) => {
                    pace.observe(call.rows, time_used);
                    call.commit(&verdict, emit)?;
                    verdict
                }
                Err(fault) => {
                    call.abandon()?;
                    let limit = worker.discard_if_broken(&fault);
                    match fault {
                        Fault::Host(error) => return Err(error),
                        Fault::Reported(error) if error.retryable => {
                            Verdict { end: next, failures: Vec::new(), retry: Some(error) }
                        }
                        _ if sent.len() > 1 => {
                            // Closing in costs several failures, which is too dear if each is a
                            // time-out or repeats a sink's effects.
                            if limit == Some(Limit::Time) || worker.is_sink {
                                alone_until = sent.end;
                            } else {
                                pace.start_over();
                            }
                            continue;
                        }
                        // Earlier rows may have left the memory full.
                        _ if aged && limit == Some(Limit::Memory) => continue,
                        _ => {
                            failures.push(worker.condemn(next, &fault)?);
                            Verdict { end: next + 1, failures: Vec::new(), retry: None }
                        }
                    }
                }
            };
            for (item, error) in verdict.failures {
                failures.push(worker.condemn(item, &error.into())?);
            }
            if verdict.end > next {
                (next, backoff) = (verdict.end, Backoff::default());
            }
            if let Some(error) = verdict.retry {
                worker.pause(&mut backoff, &error.into())?;
            }
            worker.retire_if_grown(moment)?;
        }
        Ok(failures)
    }
}

/// The current instance, and all that it takes to make another.
struct Worker {
    module: Arc<Module>,
    name: String,
    params: String,
    start: abi::Context,
    context: Context,
    console: Arc<Mutex<Console>>,
    instance: Option<Instance>,
    is_sink: bool,
    partition_open: bool,
    retry_time: Duration,
}

impl Worker {
    fn ready(&mut self, moment: Moment) -> Result<&mut Instance, Fault> {
        match self.instance {
            Some(ref mut instance) => Ok(instance),
            None => Ok(self.instance.insert(self.instantiate(moment)?)),
        }
    }

    fn instantiate(&self, moment: Moment) -> Result<Instance, Fault> {
        let time = moment.batch_time;
        let mut instance =
            Instance::new(&self.module, self.context.signal.clone(), self.console.clone(), time)?;
        instance
            .call(time, |exports, store| exports.call_configure(store, &self.name, &self.params))?
            .map_err(|message| abi::Failure { message, retryable: false })?;
        instance.host().online = true;
        instance.call(time, |exports, store| exports.call_start(store, &self.start))??;
        if self.partition_open {
            // The rows were wanted when the partition was first opened, so the answer is not needed.
            open(&mut instance, moment)?;
        }
        Ok(instance)
    }

    /// Makes the call. The number is the share of its time limits that it used.
    fn attempt(
        &mut self,
        moment: Moment,
        call: &mut Call<'_>,
        request: &Request,
    ) -> Result<(Verdict, f64), Fault> {
        let hurried = call.items.len() > 1 && !self.is_sink;
        let instance = self.ready(moment)?;
        instance.host().hurried = hurried;
        let outcome = instance.call(moment.batch_time, |exports, store| {
            lend(store, call, |store| match request {
                Request::Transform(rows) => exports.call_transform(store, moment.into(), rows),
                Request::Process(groups) => exports.call_process(store, moment.into(), groups),
            })
        })??;
        let time_used = instance.host().time_used();
        Ok((call.judge(outcome)?, time_used))
    }

    fn close(&mut self, moment: Moment, error: Option<&str>) -> Result<()> {
        // A batch that failed with a trap has no instance left to tell.
        if error.is_some() && self.instance.is_none() {
            return Ok(());
        }
        self.insist(|worker| {
            let closed = worker.ready(moment)?.call(moment.batch_time, |exports, store| {
                exports.call_close_partition(store, moment.into(), error)
            })?;
            // A batch that has already failed is not held up by retries.
            Ok(closed.map_err(|failure| abi::Failure {
                retryable: failure.retryable && error.is_none(),
                ..failure
            })?)
        })
    }

    fn retire_if_grown(&mut self, moment: Moment) -> Result<()> {
        if self.instance.as_mut().is_some_and(Instance::has_grown) {
            if self.partition_open {
                self.close(moment, None)?;
            }
            self.instance = None;
        }
        Ok(())
    }

    /// Returns the limit that broke it.
    fn discard_if_broken(&mut self, fault: &Fault) -> Option<Limit> {
        if !matches!(fault, Fault::Reported(_)) {
            self.instance = None;
        }
        if let Fault::Broken { limit, .. } = fault { *limit } else { None }
    }

    /// Does something that no row can be blamed for, so that a lasting failure fails the query.
    fn insist<T>(&mut self, action: impl Fn(&mut Self) -> Result<T, Fault>) -> Result<T> {
        let mut backoff = Backoff::default();
        loop {
            let fault = match action(self) {
                Ok(value) => return Ok(value),
                Err(fault) => fault,
            };
            self.discard_if_broken(&fault);
            match fault {
                Fault::Reported(abi::Failure { retryable: true, .. }) => self.pause(&mut backoff, &fault)?,
                Fault::Host(error) => return Err(error),
                _ => return Err(Error::guest(self.blame(&fault))),
            }
        }
    }

    fn pause(&self, backoff: &mut Backoff, fault: &Fault) -> Result<()> {
        let (patience, message) = (self.retry_time, self.blame(fault));
        let Some(pause) = backoff.next(patience) else {
            return Err(Error::unavailable(format!("after {patience:?} of retries, {message}")));
        };
        self.console.lock().log(Level::WARN, &format!("trying again in {pause:?}: {message}"));
        self.context.signal.sleep(pause)
    }

    fn condemn(&self, row: usize, fault: &Fault) -> Result<Failure> {
        let error = self.blame(fault);
        if self.context.keep_going { Ok(Failure { row, error }) } else { Err(Error::guest(error)) }
    }

    fn blame(&self, fault: &Fault) -> String {
        format!("function `{}` failed: {fault}", self.context.label)
    }
}

fn open(instance: &mut Instance, moment: Moment) -> Result<bool, Fault> {
    Ok(instance
        .call(moment.batch_time, |exports, store| exports.call_open_partition(store, moment.into()))??)
}
