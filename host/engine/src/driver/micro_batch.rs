//! Micro-batch mode: log the offsets, take one step, commit.

use std::time::{Duration, Instant};

use wasmill_model::{Result, query::Trigger, time::Micros};

use super::{
    Driver, Ending, Outcome,
    batch::{ClosedBatch, OpenBatch},
    committer::Committer,
};
use crate::{
    checkpoint::{Logged, Planned},
    executor::Inputs,
};

impl Driver {
    pub(super) fn run_micro_batches(&mut self, committer: &mut Committer) -> Result<Ending> {
        let (signal, trigger) = (self.host.signal.clone(), self.setting.spec.trigger);
        let once = trigger == Trigger::AvailableNow;
        let mut not_before = Micros::MIN;
        // Timers that keep setting timers must not keep `availableNow` from ending.
        let mut timers_count = true;
        let outcome = loop {
            let (began, now) = (Instant::now(), self.now());
            if signal.is_stopping() {
                break Outcome::Stopped;
            }
            if now < not_before {
                signal.wait(Duration::from_micros((not_before - now) as u64));
                continue;
            }
            not_before = self.next_turn(now);
            self.executor.get_ready(&self.last)?;
            let inputs = self.new_input()?;
            let (has_input, planned) = (!inputs.is_empty(), self.plan(now, inputs));
            let wake =
                self.executor.next_wake().filter(|_| timers_count).into_iter().chain(self.flush_at).min();
            if has_input || wake.is_some_and(|wake| wake <= planned.time) || self.watermark_is_due(now) {
                timers_count = !once || has_input;
                let flush = !has_input && self.flush_at.is_some_and(|at| at <= now);
                if !self.log_and_run(committer, planned, OpenBatch::new(began, now), flush)? {
                    return Ok(Ending::PlanAgain);
                }
            } else if once {
                break Outcome::Finished;
            } else {
                self.note_idle()?;
                if not_before <= now {
                    signal.wait(self.patience(now, wake));
                }
            }
        };
        if self.flush_at.is_some() {
            let planned = self.plan(self.now(), Inputs::new());
            if !self.log_and_run(committer, planned, OpenBatch::new(Instant::now(), self.now()), true)? {
                return Ok(Ending::PlanAgain);
            }
        }
        Ok(Ending::Done(outcome))
    }

    fn log_and_run(
        &mut self,
        committer: &mut Committer,
        planned: Planned,
        mut batch: OpenBatch,
        flush: bool,
    ) -> Result<bool> {
        batch.lap("latestOffset", Instant::now());
        if matches!(self.lease.plan(&planned)?, Logged::Overtaken) {
            return Ok(false);
        }
        batch.lap("walCommit", Instant::now());
        self.run_logged(committer, planned, batch, flush)
    }

    /// Returns false if the query must be planned again.
    pub(super) fn run_logged(
        &mut self,
        committer: &mut Committer,
        planned: Planned,
        mut batch: OpenBatch,
        flush: bool,
    ) -> Result<bool> {
        self.observer.batch_began(planned.batch_id);
        self.step(planned, &mut batch, true)?;
        let tally = self.judge_steps()?;
        let to = self.lease.destination(self.next_batch);
        let staged = self.executor.freeze(to, &self.last.state)?.finish()?;
        let committed = committer.commit(self.draft(&batch, false), staged, flush)?;
        let usage = self.executor.take_usage();
        self.conclude(ClosedBatch { batch, tally, usage }, committed)
    }
}
