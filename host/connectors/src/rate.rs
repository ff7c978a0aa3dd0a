//! Generated rows: `rate` gives so many a second, and `rate-micro-batch` so many a batch.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use arrow::{
    array::{ArrayRef, Int64Array, TimestampMicrosecondArray},
    datatypes::{DataType, SchemaRef},
};
use serde::{Deserialize, Serialize};
use wasmill_model::{
    Options, Result,
    progress::Backlog,
    refuse,
    time::{Clock, Micros, floor_to_millis},
    types,
};
use wasmill_text::datetime::SECOND;

use crate::{
    BATCH_ROWS, BuildContext, Durable, Range, RunContext, Scan, Source, Split, SplitOutput, alarm::Alarm,
    stored,
};

const SPLIT_ROWS: i64 = 8 * BATCH_ROWS as i64;
/// After a long stop, catching up takes several batches of at most about this many rows.
const CATCH_UP_ROWS: i64 = 10_000_000;
const MAX_RATE: u64 = 1_000_000_000;

#[derive(Clone, Copy)]
enum Pace {
    PerSecond { rows: i64, ramp_seconds: i64 },
    PerBatch { rows: i64, start: Micros, advance: Micros },
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Position {
    /// Seconds or batches so far.
    offset: i64,
    value: i64,
    time: Micros,
    /// Rows of the next second that real-time mode has already given.
    given: i64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Stretch {
    from: Position,
    to: Position,
    /// The rows' times are spread over this long.
    spread: Micros,
    /// The value to stop before. In real-time mode it may be short of `to`.
    end: i64,
}

impl Stretch {
    fn reached(self) -> Position {
        if self.end == self.to.value {
            self.to
        } else {
            Position { given: self.end - self.from.value, ..self.from }
        }
    }
}

pub(crate) struct Rate {
    pace: Pace,
    clock: Arc<dyn Clock>,
    position: Position,
    /// For `availableNow`, the offset at which to stop.
    last_offset: i64,
    alarm: Option<Alarm>,
    real_time: bool,
}

impl Rate {
    pub fn new(per_batch: bool, options: &Options, context: &BuildContext) -> Result<Self> {
        let names: &[&str] = if per_batch {
            &["rowsPerBatch", "startTimestamp", "advanceMillisPerBatch"]
        } else {
            &["rowsPerSecond", "rampUpTime"]
        };
        // The engine spreads rows over its own partitions, whatever `numPartitions` says.
        options.allow_only(&[names, &["numPartitions"]])?;
        options.positive("numPartitions")?;
        if per_batch {
            options.require(names[0])?;
        }
        let rows = match options.positive(names[0])?.unwrap_or(1) {
            rows @ ..=MAX_RATE => rows as i64,
            rows => refuse!("option `{}` is {rows}; give at most {MAX_RATE}", names[0]),
        };
        let millis = |name, default| {
            Result::<_>::Ok(options.number::<i64>(name)?.unwrap_or(default).saturating_mul(1000))
        };
        let pace = if per_batch {
            Pace::PerBatch {
                rows,
                start: millis("startTimestamp", 0)?,
                advance: millis("advanceMillisPerBatch", 1000)?,
            }
        } else {
            let ramp_seconds = match options.number::<u32>("rampUpTime") {
                Ok(seconds) => seconds.unwrap_or(0).into(),
                Err(_) => options.duration("rampUpTime")?.unwrap_or_default().as_secs() as i64,
            };
            Pace::PerSecond { rows, ramp_seconds }
        };
        let position = Position { offset: 0, value: 0, time: 0, given: 0 };
        Ok(Self {
            pace,
            clock: context.clock.clone(),
            position,
            last_offset: i64::MAX,
            alarm: None,
            real_time: false,
        })
    }

    fn steps_due(&self) -> i64 {
        let due = match self.pace {
            Pace::PerSecond { .. } => (self.clock.now() - self.position.time) / SECOND,
            Pace::PerBatch { .. } => 1,
        };
        due.min(self.last_offset - self.position.offset).max(0)
    }
}

impl Source for Rate {
    fn schema(&self) -> SchemaRef {
        schema()
    }

    fn description(&self) -> String {
        match self.pace {
            Pace::PerSecond { rows, .. } => format!("RateStream[rowsPerSecond={rows}]"),
            Pace::PerBatch { rows, .. } => format!("RatePerMicroBatchStream[rowsPerBatch={rows}]"),
        }
    }

    fn start(&mut self, context: &RunContext, committed: Option<&Durable>) -> Result<()> {
        match (committed, self.pace) {
            (Some(committed), _) => self.position = stored::decode(&committed.value)?,
            (None, Pace::PerBatch { start, .. }) => self.position.time = start,
            (None, Pace::PerSecond { .. }) => self.position.time = floor_to_millis(self.clock.now()),
        }
        self.real_time = context.real_time;
        self.alarm = Some(Alarm::new(context)?);
        Ok(())
    }

    fn freeze(&mut self) -> Result<()> {
        self.last_offset = self.position.offset + self.steps_due();
        Ok(())
    }

    fn next_range(&mut self) -> Result<Option<Range>> {
        let (from, due) = (self.position, self.steps_due());
        // Real-time mode gives each row of the running second as its time comes.
        let trickles = due == 0 && self.real_time;
        let due = due + i64::from(trickles);
        let (steps, rows, length, spread) = match self.pace {
            Pace::PerBatch { rows, advance, .. } => (due, rows, advance, 0),
            Pace::PerSecond { rows, ramp_seconds } if from.offset < ramp_seconds => {
                (due.min(1), share(rows, from.offset + 1, ramp_seconds + 1), SECOND, SECOND)
            }
            Pace::PerSecond { rows, .. } => {
                let steps = due.min((CATCH_UP_ROWS / rows).max(1));
                (steps, rows * steps, steps * SECOND, steps * SECOND)
            }
        };
        let elapsed = self.clock.now() - from.time;
        let ready = if trickles { (share(rows, elapsed, SECOND) + 1).min(rows) } else { rows };
        if steps == 0 || (trickles && ready <= from.given) {
            let next = if trickles && rows > 0 { share(SECOND, from.given, rows) } else { SECOND };
            let wait = Duration::from_micros((next - elapsed).clamp(1000, SECOND) as u64);
            self.alarm.iter().for_each(|alarm| alarm.set(Instant::now() + wait));
            return Ok(None);
        }
        let time = from.time.saturating_add(length);
        let to = Position {
            offset: from.offset + steps,
            value: from.value + rows.max(from.given),
            time,
            given: 0,
        };
        let stretch = Stretch { from, to, spread, end: from.value + ready.max(from.given) };
        Ok(Some(Range { end: stretch.reached().offset.into(), detail: stored::encode(&stretch)? }))
    }

    fn splits(&mut self, range: &Range, scan: &Scan) -> Result<Vec<Box<dyn Split>>> {
        let stretch: Stretch = stored::decode(&range.detail)?;
        let split = |first: i64| {
            let values = first..stretch.end.min(first + SPLIT_ROWS);
            Box::new(RateSplit { stretch, values, columns: scan.columns.clone() }) as _
        };
        Ok((stretch.from.value + stretch.from.given..stretch.end)
            .step_by(SPLIT_ROWS as usize)
            .map(split)
            .collect())
    }

    fn is_portable(&self) -> bool {
        true
    }

    fn seal(&mut self, _batch_id: u64, range: Option<&Range>) -> Result<Durable> {
        if let Some(range) = range {
            self.position = stored::decode::<Stretch>(&range.detail)?.reached();
        }
        Ok(Durable { value: stored::encode(&self.position)?, files: Vec::new() })
    }

    fn backlog(&self) -> Backlog {
        let rows = if let Pace::PerSecond { rows, .. } = self.pace {
            Some(rows.saturating_mul(self.steps_due()) as u64)
        } else {
            None
        };
        Backlog { rows, ..Backlog::default() }
    }
}

fn schema() -> SchemaRef {
    types::schema([types::field("timestamp", types::timestamp()), types::field("value", DataType::Int64)])
}

/// `whole * part / of`, without overflow on the way.
fn share(whole: i64, part: i64, of: i64) -> i64 {
    (i128::from(whole) * i128::from(part) / i128::from(of)) as i64
}

struct RateSplit {
    stretch: Stretch,
    values: std::ops::Range<i64>,
    columns: Vec<usize>,
}

impl Split for RateSplit {
    fn weight(&self) -> u64 {
        16 * self.values.start.abs_diff(self.values.end)
    }

    fn read(self: Box<Self>, output: &mut dyn SplitOutput) -> Result<()> {
        let Stretch { from, to, spread, .. } = self.stretch;
        for first in self.values.clone().step_by(BATCH_ROWS) {
            let values = Int64Array::from_iter_values(first..self.values.end.min(first + BATCH_ROWS as i64));
            let time =
                |value| floor_to_millis(from.time + share(spread, value - from.value, to.value - from.value));
            let times: TimestampMicrosecondArray = values.unary(time);
            let columns: Vec<ArrayRef> =
                vec![Arc::new(times.with_data_type(types::timestamp())), Arc::new(values)];
            output.rows(arrow::array::RecordBatch::try_new(schema(), columns)?.project(&self.columns)?)?;
        }
        Ok(())
    }
}
