//! The source. Its offsets live in the checkpoint, so it joins no consumer group and commits to none.
//!
//! A [`stream`] chooses ranges from what a [`survey`] and each partition's [`feed`] have seen, with no
//! round trip of its own. A [`split`] reads a part of a range into [`rows`]. On a worker, the
//! splits come from a [`portable`] copy.

mod feed;
mod held;
mod offsets;
mod options;
mod portable;
mod rows;
mod split;
mod stream;
mod survey;
mod values;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use options::{EARLIEST, LATEST, Reading};
use portable::Portable;
use rows::{Layout, Selection};
use serde_json::{Value, json};
use split::Readers;
use stream::Stream;
use values::ValueFormat;
use wasmill_connectors::{
    BuildContext, Durable, Lane, Range, RunContext, Scan, Source, Split, SplitOutput, Table,
};
use wasmill_model::{Error, Result, progress::Backlog, query::InputSpec, refuse};

use crate::settings::Settings;

pub fn source(spec: &InputSpec, context: &BuildContext) -> Result<Box<dyn Source>> {
    let description = Description::parse(spec, context, LATEST)?;
    Ok(Box::new(KafkaSource { description, stream: None, portable: None, selection: None }))
}

pub fn table(spec: &InputSpec, context: &BuildContext) -> Result<Arc<dyn Table>> {
    let description = Description::parse(spec, context, EARLIEST)?;
    if description.reading.most.is_some() || description.has_lanes {
        refuse!("a table is read whole; remove `maxOffsetsPerTrigger` and `watermarkPerPartition`");
    }
    Ok(Arc::new(description))
}

/// All that the query file says.
#[derive(Clone)]
struct Description {
    settings: Settings,
    reading: Reading,
    layout: Arc<Layout>,
    has_lanes: bool,
}

impl Description {
    fn parse(spec: &InputSpec, context: &BuildContext, default_start: i64) -> Result<Self> {
        let options = &spec.options;
        options.allow_only(&[&[options::NAMES][..], &ValueFormat::names(options)?].concat())?;
        let settings = Settings::parse(options, &context.storage)?;
        let reading = Reading::parse(options, default_start)?;
        let only_topic =
            reading.subscription.topics().filter(|topics| topics.len() == 1).map(|topics| topics[0]);
        let format = ValueFormat::parse(options, spec.schema.as_deref(), only_topic, context)?;
        let layout = Layout::new(format, options.flag("includeHeaders", false)?).into();
        Ok(Self { settings, reading, layout, has_lanes: options.flag("watermarkPerPartition", false)? })
    }
}

struct KafkaSource {
    description: Description,
    stream: Option<Stream>,
    /// In a copy that gives splits without having been started.
    portable: Option<Portable>,
    selection: Option<Arc<Selection>>,
}

impl KafkaSource {
    fn stream(&mut self) -> Result<&mut Stream> {
        self.stream.as_mut().ok_or_else(|| Error::bug("the source has not been started"))
    }
}

impl Source for KafkaSource {
    fn schema(&self) -> SchemaRef {
        self.description.layout.schema.clone()
    }

    fn hidden_columns(&self) -> usize {
        self.description.layout.hidden
    }

    fn description(&self) -> String {
        self.description.reading.subscription.describe()
    }

    fn include_recent(&mut self, rows: u64) {
        self.description.reading.recent = rows;
    }

    fn start(&mut self, context: &RunContext, committed: Option<&Durable>) -> Result<()> {
        let committed = committed.map(|durable| stream::stored(&durable.value["offsets"])).transpose()?;
        self.stream = Some(Stream::start(&self.description, context, committed)?);
        Ok(())
    }

    fn freeze(&mut self) -> Result<()> {
        self.stream().map(|stream| stream.close(true))
    }

    fn next_range(&mut self) -> Result<Option<Range>> {
        self.stream()?.next_range()
    }

    fn splits(&mut self, range: &Range, scan: &Scan) -> Result<Vec<Box<dyn Split>>> {
        let (stretches, readers) = match &mut self.portable {
            Some(portable) => (portable.stretches(range)?, Readers::Many),
            None => (self.stream()?.stretches(range)?, Readers::Alone),
        };
        let known = self.selection.take().filter(|selection| selection.positions == scan.columns);
        let selection = known
            .map_or_else(|| Selection::new(&self.description.layout, &scan.columns).map(Arc::new), Ok)?;
        Ok(split::cut(stretches, self.selection.insert(selection), readers))
    }

    fn is_portable(&self) -> bool {
        true
    }

    fn take_over(&mut self, context: &RunContext) {
        self.portable = Some(Portable::new(&self.description, context));
    }

    fn seal(&mut self, _batch_id: u64, range: Option<&Range>) -> Result<Durable> {
        let mut value = json!({});
        value["offsets"] = self.stream()?.seal(range)?;
        Ok(Durable { value, files: Vec::new() })
    }

    fn backlog(&self) -> Backlog {
        Backlog { rows: self.stream.as_ref().map(Stream::lag), ..Backlog::default() }
    }

    fn latest_offset(&self) -> Value {
        self.stream.as_ref().map(Stream::latest).unwrap_or_default()
    }

    fn lanes(&self) -> Vec<Lane> {
        self.stream.as_ref().filter(|_| self.description.has_lanes).map(Stream::lanes).unwrap_or_default()
    }
}

impl Table for Description {
    fn schema(&self) -> SchemaRef {
        self.layout.schema.clone()
    }

    fn hidden_columns(&self) -> usize {
        self.layout.hidden
    }

    fn splits(&self, scan: &Scan) -> Result<Vec<Box<dyn Split>>> {
        Ok(vec![Box::new(Whole(self.clone(), Selection::new(&self.layout, &scan.columns)?.into()))])
    }
}

/// For a table, whose reading the driver does not start.
fn context_apart() -> RunContext {
    RunContext {
        query_id: "table".into(),
        attempt: String::new(),
        epoch: 0,
        folder: Default::default(),
        parallelism: 1,
        real_time: false,
        signal: Arc::default(),
        warn: Arc::new(|message| tracing::warn!("{message}")),
    }
}

/// A table's one split, which runs a source up to what is there now.
struct Whole(Description, Arc<Selection>);

impl Split for Whole {
    fn weight(&self) -> u64 {
        1
    }

    fn read(self: Box<Self>, output: &mut dyn SplitOutput) -> Result<()> {
        let mut stream = Stream::start(&self.0, &context_apart(), None)?;
        stream.close(true);
        let stretches = stream.next_range()?.map(|range| stream.stretches(&range)).transpose()?;
        split::cut(stretches.unwrap_or_default(), &self.1, Readers::Alone)
            .into_iter()
            .try_for_each(|split| split.read(output))
    }
}
