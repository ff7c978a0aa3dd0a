//! The source: the files that each snapshot of the main branch appends, in order.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use arrow::datatypes::SchemaRef;
use serde_json::{Value, json};
use wasmill_connectors::{Alarm, BuildContext, Durable, Range, RunContext, Scan, Source, Split, stored};
use wasmill_model::{Error, Result, progress::Backlog, query::InputSpec};

use crate::{
    catalog::{Catalog, same_table},
    history::{self, Offset, Rules, Step, Take},
    metadata::{Metadata, figure},
    read::{Outline, Plan, Reader, Task, added_files, live_files},
};

const MAX_FILES: &str = "streaming-max-files-per-micro-batch";
const MAX_ROWS: &str = "streaming-max-rows-per-micro-batch";
const OPTIONS: &[&str] = &[
    history::FROM_TIMESTAMP,
    history::SKIP_DELETES,
    history::SKIP_OVERWRITES,
    MAX_FILES,
    MAX_ROWS,
    "pollInterval",
];
const DEFAULT_POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A batch's files are listed in the offset log, so even with no limit given it takes no more than this.
const MOST_FILES: u64 = 100_000;

pub(crate) struct IcebergSource {
    catalog: Catalog,
    reader: Reader,
    rules: Rules,
    max_files: u64,
    max_rows: u64,
    poll_interval: Duration,
    /// When to ask the catalog again. `None` before the start and once frozen.
    poll: Option<(Instant, Alarm)>,
    offset: Option<Offset>,
    /// The files of the snapshot that was looked at last, which may take many batches.
    listed: Option<(i64, Arc<[Task]>)>,
}

impl IcebergSource {
    pub fn new(spec: &InputSpec, context: &BuildContext) -> Result<Self> {
        let options = &spec.options;
        let catalog = Catalog::new(options, OPTIONS, &context.storage)?;
        let open = || {
            let outline = match &context.outline {
                Some(outline) => stored::decode(outline)?,
                None => catalog.load().map(|table| Outline::new(&table, table.current_schema()))?,
            };
            Reader::new(spec, outline, catalog.files.clone())
        };
        Ok(Self {
            rules: Rules::new(options, context.zone)?,
            max_files: options.positive(MAX_FILES)?.unwrap_or(MOST_FILES),
            max_rows: options.positive(MAX_ROWS)?.unwrap_or(u64::MAX),
            poll_interval: options.duration("pollInterval")?.unwrap_or(DEFAULT_POLL_INTERVAL),
            reader: open().map_err(|error| catalog.blame(error))?,
            catalog,
            poll: None,
            offset: None,
            listed: None,
        })
    }

    fn table(&mut self) -> Result<Metadata> {
        let now = Instant::now();
        match (&mut self.poll, self.catalog.known()) {
            (Some((due, alarm)), _) if *due <= now => {
                *due = now + self.poll_interval;
                alarm.set(*due);
            }
            (_, Some(known)) => return Ok(known),
            (_, None) => {}
        }
        self.catalog.reload(self.reader.outline.table_uuid)
    }

    fn files(&mut self, table: &Metadata, Step { snapshot, take, .. }: &Step) -> Result<Arc<[Task]>> {
        let id = snapshot.snapshot_id();
        let files = match (take, &self.listed) {
            (_, Some((listed, files))) if *listed == id => return Ok(files.clone()),
            (Take::All, _) => live_files(table, snapshot)?,
            (Take::Added, _) => added_files(table, snapshot)?,
            (Take::Nothing, _) => Vec::new(),
            (Take::Refuse(option), _) => {
                return Err(Error::data(format!(
                    "snapshot {id} is of the kind `{}`, and a stream follows only appends; to leave out all that \
                     such snapshots do, set `{option}: true`",
                    snapshot.summary().operation.as_str()
                )));
            }
        };
        Ok(self.listed.insert((id, files.into())).1.clone())
    }

    fn range(&mut self) -> Result<Option<Range>> {
        let table = self.table()?;
        let (mut tasks, mut rows, mut end) = (Vec::new(), 0u64, None);
        for step in self.rules.steps(&table, self.offset)? {
            // What comes before a snapshot that stops the query is delivered first.
            if end.is_some() && matches!(step.take, Take::Refuse(_)) {
                break;
            }
            let (files, mut position) = (self.files(&table, &step)?, step.position);
            while let Some(task) = files.get(position) {
                rows = rows.saturating_add(task.rows);
                if !tasks.is_empty() && (tasks.len() as u64 >= self.max_files || rows > self.max_rows) {
                    break;
                }
                tasks.push(task.clone());
                position += 1;
            }
            let is_whole = position >= files.len();
            if is_whole || position > step.position {
                end = Some(Offset {
                    version: crate::Version::First,
                    table_uuid: table.uuid(),
                    snapshot_id: step.snapshot.snapshot_id(),
                    position,
                    files: files.len(),
                    scan_all_files: step.take == Take::All,
                });
            }
            if !is_whole {
                break;
            }
        }
        let Some(end) = end else { return Ok(None) };
        Ok(Some(Range { end: stored::encode(&end)?, detail: stored::encode(&Plan::new(&table, tasks))? }))
    }

    /// The files, bytes and rows that a step has left, by its snapshot's summary unless it has been listed.
    fn left(&self, Step { snapshot, take, position }: &Step) -> [Option<u64>; 3] {
        let figures = |names: [&str; 3]| names.map(|name| figure(snapshot, name));
        match (take, &self.listed) {
            (_, Some((listed, files))) if *listed == snapshot.snapshot_id() => {
                let rest = files.iter().skip(*position);
                let sum = |of: fn(&Task) -> u64| Some(rest.clone().map(of).fold(0, u64::saturating_add));
                [sum(|_| 1), sum(|task| task.size), sum(|task| task.rows)]
            }
            (Take::All, _) => figures(["total-data-files", "total-files-size", "total-records"]),
            (Take::Added, _) => figures(["added-data-files", "added-files-size", "added-records"]),
            _ => [None; 3],
        }
    }
}

impl Source for IcebergSource {
    fn schema(&self) -> SchemaRef {
        self.reader.schema.clone()
    }

    fn description(&self) -> String {
        format!("IcebergSource[{}]", self.catalog)
    }

    fn start(&mut self, context: &RunContext, committed: Option<&Durable>) -> Result<()> {
        self.offset = committed.map(|state| stored::decode(&state.value)).transpose()?.flatten();
        self.poll = Some((Instant::now(), Alarm::new(context)?));
        let found = self.reader.outline.table_uuid;
        same_table(self.offset.map_or(found, |offset| offset.table_uuid), found)
            .map_err(|error| self.catalog.blame(error))
    }

    fn freeze(&mut self) -> Result<()> {
        self.poll = None;
        self.catalog
            .reload(self.reader.outline.table_uuid)
            .map(drop)
            .map_err(|error| self.catalog.blame(error))
    }

    fn next_range(&mut self) -> Result<Option<Range>> {
        self.range().map_err(|error| self.catalog.blame(error))
    }

    fn splits(&mut self, range: &Range, scan: &Scan) -> Result<Vec<Box<dyn Split>>> {
        self.reader.splits(stored::decode(&range.detail)?, scan).map_err(|error| self.catalog.blame(error))
    }

    fn is_portable(&self) -> bool {
        true
    }

    fn outline(&self) -> Option<Value> {
        stored::encode(&self.reader.outline).ok()
    }

    fn seal(&mut self, _batch_id: u64, range: Option<&Range>) -> Result<Durable> {
        if let Some(range) = range {
            self.offset = Some(stored::decode(&range.end)?);
        }
        Ok(Durable { value: stored::encode(&self.offset)?, files: Vec::new() })
    }

    fn backlog(&self) -> Backlog {
        let steps = self.catalog.known().and_then(|table| self.rules.steps(&table, self.offset).ok());
        let left: Vec<_> = steps.iter().flatten().map(|step| self.left(step)).collect();
        let sum = |part: usize| Some(left.iter().filter_map(|left| left[part]).fold(0, u64::saturating_add));
        Backlog { files: sum(0), bytes: sum(1), rows: sum(2) }
    }

    fn latest_offset(&self) -> Value {
        let newest = self.catalog.known().and_then(|table| table.current_snapshot_id());
        newest.map_or(Value::Null, |id| json!({"snapshot_id": id}))
    }
}
