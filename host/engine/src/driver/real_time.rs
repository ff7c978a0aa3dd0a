//! Real-time mode: a step whenever rows arrive or a timer is due, and a commit every interval.
//!
//! At a commit the driver only copies the changed state into memory and swaps the sinks' writers.
//! Another thread does all the waiting for disks and brokers, while the next batch's steps go on.
//!
//! Asynchronous progress tracking is this same loop, with its steps paced by the trigger.

use std::{
    sync::mpsc::{self, Receiver, Sender},
    time::{Duration, Instant},
};

use wasmill_model::{Error, Result, time::Micros};
use wasmill_state::Destination;
use wasmill_storage::DeferredStore;

use super::{
    Driver, Ending, Outcome,
    batch::{ClosedBatch, OpenBatch},
    committer::{Committed, Committer},
};
use crate::{
    checkpoint::{Logged, Planned},
    dataflow::catching,
    executor::Inputs,
};

type Job = Box<dyn FnOnce(&mut Committer) -> Result<Option<Committed>> + Send>;

/// The way to the thread that commits, which has at most one batch at a time.
struct Pipeline {
    jobs: Sender<Job>,
    results: Receiver<Result<Option<Committed>>>,
    in_flight: Option<ClosedBatch>,
}

impl Driver {
    pub(super) fn run_real_time(&mut self, committer: &mut Committer, interval: Duration) -> Result<Ending> {
        let opening = Planned { open: true, ..self.plan(self.now(), Inputs::new()) };
        if matches!(self.lease.plan(&opening)?, Logged::Overtaken) {
            return Ok(Ending::PlanAgain);
        }
        let ((jobs, queue), (done, results)) = (mpsc::channel::<Job>(), mpsc::channel());
        let signal = self.host.signal.clone();
        std::thread::scope(|scope| {
            let commit_each = move || {
                for job in queue {
                    // The driver has gone only if it failed, and then its own error counts.
                    let _ = done.send(catching(|| job(committer)));
                    signal.wake();
                }
            };
            std::thread::Builder::new()
                .name("wasmill-commit".into())
                .spawn_scoped(scope, commit_each)
                .map_err(Error::unavailable)?;
            self.flow(Pipeline { jobs, results, in_flight: None }, interval)
        })
    }

    fn flow(&mut self, mut pipeline: Pipeline, interval: Duration) -> Result<Ending> {
        let signal = self.host.signal.clone();
        // Where a new source starts ("latest", say) must be durable before any row depends on it.
        if self.sources.keys().any(|name| !self.positions.contains_key(name)) {
            let batch = self.empty_batch()?;
            self.begin_commit(&mut pipeline, batch, false, true)?;
            if !self.collect(&mut pipeline, true)? {
                return Ok(Ending::PlanAgain);
            }
        }
        let mut open: Option<OpenBatch> = None;
        // No row that the next step finds can have come before this.
        let mut looked = Instant::now();
        let mut not_before = Micros::MIN;
        loop {
            let (stopping, age) = (signal.is_stopping(), open.as_ref().map(|batch| batch.began.elapsed()));
            // A commit that takes a whole extra interval holds the rows up, so that nothing piles up behind it.
            if !self.collect(&mut pipeline, stopping || age.is_some_and(|age| age >= 2 * interval))? {
                return Ok(Ending::PlanAgain);
            }
            let now = self.now();
            let flush = stopping || self.flush_at.is_some_and(|at| at <= now);
            if pipeline.in_flight.is_none() && (flush || age.is_some_and(|age| age >= interval)) {
                signal.check()?;
                let batch = open.take().map_or_else(|| self.empty_batch(), Ok)?;
                self.begin_commit(&mut pipeline, batch, flush, !stopping)?;
                if stopping {
                    return Ok(if self.collect(&mut pipeline, true)? {
                        Ending::Done(Outcome::Stopped)
                    } else {
                        Ending::PlanAgain
                    });
                }
            }

            let mut wake = Some(not_before);
            if not_before <= now {
                not_before = self.next_turn(now);
                let since = std::mem::replace(&mut looked, Instant::now());
                let inputs = self.new_input()?;
                let (has_input, planned) = (!inputs.is_empty(), self.plan(now, inputs));
                wake = self.executor.next_wake();
                if has_input || wake.is_some_and(|wake| wake <= planned.time) || self.watermark_is_due(now) {
                    let batch = open.get_or_insert_with(|| OpenBatch::new(looked, now));
                    batch.resume(looked);
                    self.step_and_send(planned, batch, since)?;
                    continue;
                }
                wake = wake.into_iter().chain(Some(not_before).filter(|turn| *turn > now)).min();
            }
            // While a commit is in flight, its end is the next thing to wait for, and it wakes us.
            let mut patience = self.patience(now, wake.into_iter().chain(self.flush_at).min());
            match (&open, &pipeline.in_flight) {
                (None, None) => self.note_idle()?,
                (Some(batch), None) => {
                    patience = patience.min(interval.saturating_sub(batch.began.elapsed()))
                }
                (_, Some(_)) => {}
            }
            signal.wait(patience);
            looked = Instant::now();
        }
    }

    /// None of the step's rows came before `since`.
    fn step_and_send(&mut self, planned: Planned, batch: &mut OpenBatch, since: Instant) -> Result<()> {
        batch.lap("latestOffset", Instant::now());
        let before = self.source_rows();
        self.observer.stepping(true);
        self.step(planned, batch, false)?;
        self.executor.end_step()?;
        self.observer.stepping(false);
        batch.latencies.record(since.elapsed(), self.source_rows() - before);
        Ok(())
    }

    fn source_rows(&mut self) -> u64 {
        self.executor.tally().source_rows(&self.graph.plan)
    }

    /// Every commit follows a step, which is where initial state is applied.
    fn empty_batch(&mut self) -> Result<OpenBatch> {
        let now = self.now();
        let (mut batch, planned) = (OpenBatch::new(Instant::now(), now), self.plan(now, Inputs::new()));
        self.observer.stepping(true);
        self.step(planned, &mut batch, false)?;
        self.observer.stepping(false);
        Ok(batch)
    }

    fn begin_commit(
        &mut self,
        pipeline: &mut Pipeline,
        mut batch: OpenBatch,
        flush: bool,
        goes_on: bool,
    ) -> Result<()> {
        self.observer.batch_began(self.next_batch);
        batch.resume(Instant::now());
        let tally = self.judge_steps()?;
        let files = DeferredStore::new(self.lease.checkpoint.store.clone());
        let to = Destination { store: &files, ..self.lease.destination(self.next_batch) };
        let frozen = self.executor.freeze(to, &self.last.state)?;
        let draft = self.draft(&batch, goes_on);
        let job = move |committer: &mut Committer| {
            files.write_out().and_then(|()| committer.commit(draft, frozen.finish()?, flush))
        };
        pipeline.jobs.send(Box::new(job)).map_err(Error::bug)?;
        pipeline.in_flight = Some(ClosedBatch { batch, tally, usage: self.executor.take_usage() });
        self.flush_at = None;
        Ok(())
    }

    /// Concludes the commit in flight if it has ended. Returns false if the query must be planned again.
    fn collect(&mut self, pipeline: &mut Pipeline, wait: bool) -> Result<bool> {
        let result = match (&pipeline.in_flight, wait) {
            (None, _) => None,
            (Some(_), true) => Some(pipeline.results.recv().map_err(Error::bug)?),
            (Some(_), false) => pipeline.results.try_recv().ok(),
        };
        let Some(committed) = result.transpose()? else { return Ok(true) };
        pipeline.in_flight.take().map_or(Ok(true), |closed| self.conclude(closed, committed))
    }
}
