//! The `http` source, which reads a named stream.

use std::{ops::Range as Offsets, sync::Arc};

use arrow::datatypes::SchemaRef;
use serde::{Deserialize, Serialize};
use serde_json::json;
use wasmill_connectors::{
    BATCH_ROWS, BuildContext, Durable, Malformed, Range, RunContext, Scan, Source, Split, SplitOutput,
};
use wasmill_model::{Error, Result, progress::Backlog, query::InputSpec, refuse, types};
use wasmill_text::json;

use super::{Info, Streams};
use crate::names;

pub const FORMAT: &str = "http";
const OPTIONS: &[&str] = &["stream", "startingOffsets", "maxOffsetsPerTrigger", "failOnDataLoss"];
const SPLIT_BYTES: u64 = 8 << 20;

/// The stream that a source reads: by default the one of its own name.
pub fn stream_name<'a>(source: &'a str, spec: &'a InputSpec) -> &'a str {
    spec.options.get("stream").unwrap_or(source)
}

#[derive(Clone, Copy)]
enum Start {
    Earliest,
    Latest,
    Offset(u64),
}

/// A place in one stream. It is the source's committed state, and the start of a logged range.
#[derive(Clone, Serialize, Deserialize)]
struct Position {
    stream: String,
    id: String,
    offset: u64,
}

impl Position {
    fn parse(value: &serde_json::Value) -> Result<Self> {
        Self::deserialize(value)
            .map_err(|error| Error::corrupt(format!("an `http` source's offset is damaged: {error}")))
    }
}

/// What the source and its splits share.
struct Input {
    streams: Arc<Streams>,
    stream: String,
    schema: SchemaRef,
    options: json::ReadOptions,
    fail_on_data_loss: bool,
}

impl Input {
    fn info(&self) -> Result<Info> {
        let gone = || Error::unavailable(format!("stream `{}` has been deleted", self.stream));
        self.streams.info(&self.stream)?.ok_or_else(gone)
    }

    /// Fails, or with `failOnDataLoss: false` warns.
    fn lose(&self, what: String, context: &RunContext) -> Result<()> {
        if self.fail_on_data_loss {
            return Err(Error::data(format!(
                "{what}; set `failOnDataLoss: false` to go on with what there is"
            )));
        }
        (context.warn)(what);
        Ok(())
    }

    fn lose_rows(&self, offsets: Offsets<u64>, context: &RunContext) -> Result<()> {
        let (first, last) = (offsets.start, offsets.end - 1);
        self.lose(
            format!("rows {first} to {last} of stream `{}` passed its retention unread", self.stream),
            context,
        )
    }
}

struct HttpSource {
    input: Arc<Input>,
    start: Start,
    /// A start at `latest` is moved back by this many rows.
    recent: u64,
    max_rows: u64,
    running: Option<(RunContext, Position)>,
    /// The end of the stream, as last seen or as frozen.
    known_end: u64,
    frozen: bool,
    must_commit: bool,
}

pub fn build(streams: &Arc<Streams>, spec: &InputSpec, context: &BuildContext) -> Result<Box<dyn Source>> {
    let options = &spec.options;
    options.allow_only(&[&[OPTIONS], json::ReadOptions::NAMES].concat())?;
    let stream = stream_name(&context.name, spec);
    names::check("stream", stream)?;
    let Some(schema) = &spec.schema else {
        refuse!("an `http` source needs a schema; add one such as `schema: id BIGINT, name STRING`");
    };
    let start =
        options.parsed("startingOffsets", "`earliest`, `latest` or an offset", |text| {
            match &*text.to_lowercase() {
                "earliest" => Some(Start::Earliest),
                "latest" => Some(Start::Latest),
                offset => offset.parse().ok().map(Start::Offset),
            }
        })?;
    let input = Input {
        streams: streams.clone(),
        stream: stream.into(),
        schema: types::parse_schema(schema)?,
        options: json::ReadOptions::parse(options, context.zone)?,
        fail_on_data_loss: options.flag("failOnDataLoss", true)?,
    };
    json::Decoder::new(input.schema.fields(), &input.options)?;
    Ok(Box::new(HttpSource {
        input: input.into(),
        start: start.unwrap_or(Start::Earliest),
        max_rows: options.positive("maxOffsetsPerTrigger")?.unwrap_or(u64::MAX),
        recent: 0,
        running: None,
        known_end: 0,
        frozen: false,
        must_commit: false,
    }))
}

impl HttpSource {
    fn running(&self) -> Result<&(RunContext, Position)> {
        self.running.as_ref().ok_or_else(|| Error::bug("the http source was not started"))
    }
}

fn end_of(range: &Range) -> Result<u64> {
    range
        .end
        .as_u64()
        .ok_or_else(|| Error::corrupt(format!("{} is not an `http` source's offset", range.end)))
}

impl Source for HttpSource {
    fn schema(&self) -> SchemaRef {
        self.input.schema.clone()
    }

    fn description(&self) -> String {
        format!("HttpSource[{}]", self.input.stream)
    }

    fn include_recent(&mut self, rows: u64) {
        self.recent = rows;
    }

    fn start(&mut self, context: &RunContext, committed: Option<&Durable>) -> Result<()> {
        let Input { streams, stream, .. } = &*self.input;
        streams.subscribe(stream, &context.signal);
        // A query's streams are created before it runs, so only a preview can find none.
        let Some(info) = streams.info(stream)? else { return Ok(()) };
        let offset = match (committed.map(|durable| Position::parse(&durable.value)).transpose()?, self.start)
        {
            (Some(position), _) if position.id == info.id && position.offset <= info.offsets.end => {
                position.offset
            }
            (Some(position), _) => {
                let what = format!(
                    "the checkpoint is of a stream `{}` that is not today's `{stream}`",
                    position.stream
                );
                self.input.lose(what, context)?;
                info.offsets.start
            }
            (None, Start::Earliest) => info.offsets.start,
            (None, Start::Latest) => info.offsets.end.saturating_sub(self.recent).max(info.offsets.start),
            (None, Start::Offset(offset)) if offset <= info.offsets.end => offset,
            (None, Start::Offset(offset)) => {
                refuse!(
                    "`startingOffsets` is {offset}, and stream `{stream}` ends at {}; lower it",
                    info.offsets.end
                )
            }
        };
        if context.real_time {
            // A long step would hold up the timers and the commits.
            self.max_rows = self.max_rows.min((BATCH_ROWS * context.parallelism) as u64);
        }
        self.known_end = info.offsets.end;
        // An empty first batch commits the start, or a restart would move `latest` past unread rows.
        self.must_commit = committed.is_none() && matches!(self.start, Start::Latest);
        self.running = Some((context.clone(), Position { stream: stream.clone(), id: info.id, offset }));
        Ok(())
    }

    fn freeze(&mut self) -> Result<()> {
        (self.known_end, self.frozen) = (self.input.info()?.offsets.end, true);
        Ok(())
    }

    fn next_range(&mut self) -> Result<Option<Range>> {
        let Some((_, position)) = &self.running else { return Ok(None) };
        let info = self.input.info()?;
        if !self.frozen {
            self.known_end = info.offsets.end;
        }
        let end = self.known_end.min(position.offset.max(info.offsets.start).saturating_add(self.max_rows));
        Ok((end > position.offset || self.must_commit)
            .then(|| Range { end: end.into(), detail: json!(position) }))
    }

    fn splits(&mut self, range: &Range, scan: &Scan) -> Result<Vec<Box<dyn Split>>> {
        let (context, _) = self.running()?;
        let (info, from, end) = (self.input.info()?, Position::parse(&range.detail)?, end_of(range)?);
        if from.id != info.id {
            self.input
                .lose(format!("an unfinished batch read a stream `{}` that is gone", from.stream), context)?;
            return Ok(Vec::new());
        }
        let start = info.offsets.start.clamp(from.offset, end);
        if start > from.offset {
            self.input.lose_rows(from.offset..start, context)?;
        }
        let row_bytes = (info.bytes / (info.offsets.end - info.offsets.start).max(1)).max(1);
        let rows = (SPLIT_BYTES / row_bytes).max(1);
        let split = |first: u64| -> Box<dyn Split> {
            let offsets = first..end.min(first + rows);
            let weight = (offsets.end - first) * row_bytes;
            let (input, context) = (self.input.clone(), context.clone());
            Box::new(Rows { input, context, columns: scan.columns.clone(), offsets, weight })
        };
        Ok((start..end).step_by(rows as usize).map(split).collect())
    }

    fn seal(&mut self, _batch_id: u64, range: Option<&Range>) -> Result<Durable> {
        let mut position = self.running()?.1.clone();
        if let Some(range) = range
            && Position::parse(&range.detail)?.id == position.id
        {
            position.offset = end_of(range)?;
        }
        let durable = Durable { value: json!(position), files: Vec::new() };
        self.running = self.running.take().map(|(context, _)| (context, position));
        self.must_commit = false;
        Ok(durable)
    }

    fn backlog(&self) -> Backlog {
        let latest = self.input.info().map_or(self.known_end, |info| info.offsets.end);
        let end = if self.frozen { self.known_end } else { latest };
        let rows = self.running.as_ref().map(|(_, position)| end.saturating_sub(position.offset));
        Backlog { rows, ..Backlog::default() }
    }
}

struct Rows {
    input: Arc<Input>,
    context: RunContext,
    columns: Vec<usize>,
    offsets: Offsets<u64>,
    weight: u64,
}

impl Split for Rows {
    fn weight(&self) -> u64 {
        self.weight
    }

    fn read(self: Box<Self>, output: &mut dyn SplitOutput) -> Result<()> {
        let Self { input, context, columns, mut offsets, .. } = *self;
        let mut decoder = json::Decoder::new(input.schema.fields(), &input.options)?;
        while !offsets.is_empty() {
            context.signal.check()?;
            let chunk = input.streams.chunk_after(&input.stream, offsets.start)?;
            let available = chunk.as_ref().map_or(offsets.end, |chunk| chunk.offsets.start.min(offsets.end));
            if available > offsets.start {
                input.lose_rows(offsets.start..available, &context)?;
            }
            let Some(chunk) = chunk else { break };
            for (offset, line) in chunk.rows(&offsets) {
                let origin = || format!("stream {}, offset {offset}", input.stream);
                let text = str::from_utf8(line).map_err(Error::corrupt)?;
                if let Some(fault) = decoder.push(text).map_err(|error| error.context(origin()))? {
                    let (cause, error) = (fault.cause, fault.error);
                    output.malformed(Malformed { cause, error, raw: line.into(), origin: origin() })?;
                }
                if decoder.rows_held() >= BATCH_ROWS {
                    output.rows(decoder.finish()?.project(&columns)?)?;
                }
            }
            offsets.start = chunk.offsets.end;
        }
        match decoder.rows_held() {
            0 => Ok(()),
            _ => output.rows(decoder.finish()?.project(&columns)?),
        }
    }
}
