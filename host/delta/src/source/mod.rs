//! A Delta table as a stream: its rows at one version, and then those that each commit adds.
//!
//! A range lists its files, so that neither a worker nor a replay needs the log.

mod options;
mod version;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use arrow::datatypes::SchemaRef;
use options::{Settings, Start};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use version::Pieces;
use wasmill_connectors::{Alarm, BuildContext, Durable, Range, RunContext, Scan, Source, Split, stored};
use wasmill_model::{Error, ErrorKind, Result, progress::Backlog, query::InputSpec, refuse, time::iso};

use crate::{
    layout::{CHANGE_COLUMNS, Layout},
    log::{CHANGE_FEED, Commit, Keep, Metadata, Snapshot},
    read::{Input, Piece},
    schema::{self, Column},
};

/// How often an idle source looks for the next commit.
const LOCAL_POLL: Duration = Duration::from_millis(100);
const REMOTE_POLL: Duration = Duration::from_millis(500);
/// Commits without rows count against no other limit.
const MAX_VERSIONS_PER_BATCH: usize = 1000;
const MAX_PREVIEW_VERSIONS: usize = 20;

/// With Spark's fields.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Offset {
    source_version: u32,
    /// The table's id.
    reservoir_id: String,
    /// The first version that has not been read to its end.
    reservoir_version: i64,
    /// The last of its files that has been read, or -1.
    index: i64,
    /// That version is read whole, and not just what its commit adds.
    is_starting_version: bool,
}

impl Offset {
    fn before(table: &str, version: i64) -> Self {
        let reservoir_id = table.into();
        Self {
            source_version: 1,
            reservoir_id,
            reservoir_version: version,
            index: -1,
            is_starting_version: false,
        }
    }

    fn files_read(&self) -> usize {
        (self.index + 1) as usize
    }
}

#[derive(Serialize, Deserialize)]
struct State {
    offset: Offset,
    columns: Vec<Column>,
}

struct DeltaSource {
    input: Input,
    settings: Settings,
    /// The table as it was when the query was planned. Every file is read with its columns.
    planned: Snapshot,
    columns: Vec<Column>,
    layout: Arc<Layout>,
    /// The newest version that has been seen.
    head: Snapshot,
    is_frozen: bool,
    /// After the last sealed range.
    offset: Offset,
    /// The checkpoint has an offset, so a restart will not choose another start.
    is_anchored: bool,
    /// The version that is being read, which may take many batches.
    current: Option<((i64, bool), Arc<Pieces>)>,
    run: Option<(RunContext, Alarm)>,
    next_look: Instant,
}

pub fn source(spec: &InputSpec, context: &BuildContext) -> Result<Box<dyn Source>> {
    let input = Input::new(spec, options::NAMES, context)?;
    let settings = Settings::parse(&spec.options, context.zone)?;
    let head = input.planned(None, context)?;
    let added = if settings.change_feed { CHANGE_COLUMNS.len() } else { 0 };
    let mut source = DeltaSource {
        planned: head.clone(),
        columns: schema::parse(&head.metadata.schema_string)?,
        layout: Arc::new(Layout::with_change_columns(&head.metadata, added)?),
        offset: Offset::before(&head.metadata.id, 0),
        input,
        settings,
        head,
        is_frozen: false,
        is_anchored: false,
        current: None,
        run: None,
        next_look: Instant::now(),
    };
    match &context.committed {
        Some(committed) => source.resume(committed)?,
        None => source.check_definition(source.head.version, &source.head.metadata)?,
    }
    Ok(Box::new(source))
}

impl DeltaSource {
    fn resume(&mut self, committed: &Durable) -> Result<()> {
        let State { offset, columns } = stored::decode(&committed.value)?;
        self.check_table(&offset)?;
        if let Some(change) = schema::obstacle(&columns, &self.columns, true) {
            return Err(self.incompatible(&format!("since the checkpoint, {change}")));
        }
        (self.offset, self.is_anchored) = (offset, true);
        Ok(())
    }

    fn first_offset(&self) -> Result<Offset> {
        let (log, newest) = (&self.input.log, self.head.version);
        let before = |version| Offset::before(&self.planned.metadata.id, version);
        let version = match self.settings.start {
            Start::Snapshot => return Ok(Offset { is_starting_version: true, ..before(newest) }),
            Start::Latest => return Ok(before(newest + 1)),
            Start::Version(version) if version == newest + 1 => return Ok(before(version)),
            Start::Version(version) => version,
            Start::Time(time) => match log.versions_around(time)? {
                (_, Some(version)) => version,
                _ => refuse!(
                    "`startingTimestamp` is {}, after the last commit of {log}; use `startingVersion: latest`",
                    iso(time)
                ),
            },
        };
        if log.read(version)?.is_none() {
            let first = log.versions()?.first().copied().unwrap_or(newest);
            refuse!("{log} has no version {version}; give a `startingVersion` from {first} to {newest}");
        }
        match log.load(Some(version), &Keep::default()) {
            Ok(Some(first)) => self.check_definition(version, &first.metadata)?,
            // The commits before it are gone, so its definition is unknown. Its files can still be read.
            Err(error) if error.kind != ErrorKind::Data => return Err(error),
            _ => {}
        }
        Ok(before(version))
    }

    fn check_table(&self, offset: &Offset) -> Result<()> {
        let (log, Snapshot { metadata, version, .. }) = (&self.input.log, &self.head);
        let change = match offset {
            Offset { reservoir_id: id, .. } if *id != metadata.id => {
                format!("has been replaced: its id was {id} and is {}", metadata.id)
            }
            Offset { reservoir_version: next, .. } if *next > version + 1 => {
                format!("has gone back to version {version}, and the stream has read version {}", next - 1)
            }
            _ => return Ok(()),
        };
        Err(Error::data(format!("the table {log} {change}; use a new checkpoint location to read it anew")))
    }

    fn incompatible(&self, change: &str) -> Error {
        Error::data(format!(
            "the stream cannot follow the schema of {}: {change}; use a new checkpoint location, with a \
             `startingVersion` after that change to avoid reading the table anew",
            self.input.log
        ))
    }

    /// Refuses to go past a definition whose rows this run would misread.
    fn check_definition(&self, version: i64, metadata: &Metadata) -> Result<()> {
        let log = &self.input.log;
        if self.settings.change_feed && !metadata.is_on(CHANGE_FEED) {
            refuse!(
                "{log} records no change feed at version {version}; set its property `{CHANGE_FEED}`, and \
                 start at a version that has it"
            );
        }
        let columns = schema::parse(&metadata.schema_string)?;
        let (gained, lost) = (
            schema::obstacle(&columns, &self.columns, true),
            schema::obstacle(&self.columns, &columns, true),
        );
        match (version > self.planned.version, gained, lost) {
            (true, _, Some(change)) => Err(self.incompatible(&format!("at version {version}, {change}"))),
            (true, Some(_), None) => Err(Error::unavailable(format!(
                "the schema of {log} grew at version {version}; start the query again, and it goes on with the \
                 new columns"
            ))),
            (false, Some(change), Some(_)) => {
                Err(self.incompatible(&format!("after version {version}, {change}")))
            }
            _ => Ok(()),
        }
    }

    /// `None` if the version's commit has been cleaned away.
    fn pieces(&mut self, at: &Offset) -> Result<Option<Arc<Pieces>>> {
        let (log, version) = (&self.input.log, at.reservoir_version);
        let key = (version, at.is_starting_version);
        if let Some((_, pieces)) = self.current.as_ref().filter(|(own, _)| *own == key) {
            return Ok(Some(pieces.clone()));
        }
        let pieces = if at.is_starting_version {
            let snapshot = log.open(Some(version), &Keep::FILES).map_err(|error| match error.kind {
                ErrorKind::Data => Error::data(format!(
                    "{error}. The stream has not finished with that version; if it has been cleaned away, use a \
                     new checkpoint location"
                )),
                _ => error,
            })?;
            self.check_definition(version, &snapshot.metadata)?;
            Pieces::of_snapshot(&snapshot, &self.settings)?
        } else {
            let Some(commit) = log.read(version)? else { return Ok(None) };
            if let Some(protocol) = &commit.actions.protocol {
                protocol.require_readable().map_err(|error| error.context(log))?;
            }
            if let Some(metadata) = &commit.actions.metadata {
                self.check_definition(version, metadata)?;
            }
            let is_partitioned = !self.layout.partitions.is_empty();
            Pieces::of_commit(&commit, is_partitioned, &self.settings).map_err(|error| error.context(log))?
        };
        Ok(Some(self.current.insert((key, Arc::new(pieces))).1.clone()))
    }

    /// The first version after a lost one that the log still has.
    fn after_loss(&self, lost: i64) -> Result<i64> {
        let log = &self.input.log;
        let next =
            log.versions()?.into_iter().find(|version| *version > lost).unwrap_or(self.head.version + 1);
        let loss =
            format!("the commits of {log} from version {lost} to {} were cleaned away unread", next - 1);
        if self.settings.fail_on_data_loss {
            return Err(Error::data(format!(
                "{loss}; use a new checkpoint location, or go on without them with `failOnDataLoss: false`"
            )));
        }
        self.run.iter().for_each(|(context, _)| (context.warn)(loss.clone()));
        Ok(next)
    }

    /// As much as the limits allow. A version that cannot be read ends the range before it, and fails the next.
    fn admit(&mut self) -> Result<(Offset, Vec<Piece>)> {
        let (mut at, mut taken, mut bytes) = (self.offset.clone(), Vec::new(), 0u64);
        let (max_files, max_bytes) = (self.settings.max_files, self.settings.max_bytes);
        let has_room = |taken: &Vec<Piece>, bytes| (taken.len() as u64) < max_files && bytes < max_bytes;
        for _ in 0..MAX_VERSIONS_PER_BATCH {
            if at.reservoir_version > self.head.version || !has_room(&taken, bytes) {
                break;
            }
            let pieces = match self.pieces(&at) {
                Ok(Some(pieces)) => pieces,
                _ if at != self.offset => break,
                Ok(None) => {
                    at = Offset::before(&at.reservoir_id, self.after_loss(at.reservoir_version)?);
                    continue;
                }
                Err(error) => return Err(error),
            };
            for piece in pieces.all.iter().skip(at.files_read()) {
                if !pieces.indivisible && !has_room(&taken, bytes) {
                    return Ok((at, taken));
                }
                bytes = bytes.saturating_add(piece.file.bytes());
                taken.push(piece.clone());
                at.index += 1;
            }
            at = Offset::before(&at.reservoir_id, at.reservoir_version + 1);
        }
        Ok((at, taken))
    }

    fn look(&mut self) -> Result<()> {
        self.head.catch_up()?;
        self.check_table(&self.offset)
    }
}

impl Source for DeltaSource {
    fn schema(&self) -> SchemaRef {
        self.layout.schema.clone()
    }

    fn description(&self) -> String {
        format!("DeltaSource[{}]", self.input.log)
    }

    fn include_recent(&mut self, rows: u64) {
        let (Start::Latest, mut found) = (self.settings.start, 0u64) else { return };
        for version in (0..=self.head.version).rev().take(MAX_PREVIEW_VERSIONS) {
            let Ok(Some(Commit { actions, .. })) = self.input.log.read(version) else { return };
            if found >= rows
                || (actions.removes.iter().any(|file| file.data_change) && !self.settings.change_feed)
            {
                return;
            }
            let added =
                actions.adds.iter().filter(|file| file.data_change).map(|file| file.rows().unwrap_or(rows));
            found = added.fold(found, u64::saturating_add);
            self.settings.start = Start::Version(version);
            if actions.metadata.is_some() {
                return;
            }
        }
    }

    fn start(&mut self, context: &RunContext, committed: Option<&Durable>) -> Result<()> {
        self.run = Some((context.clone(), Alarm::new(context)?));
        self.look()?;
        match committed {
            Some(committed) => self.resume(committed),
            None => self.first_offset().map(|offset| (self.offset, self.is_anchored) = (offset, false)),
        }
    }

    fn freeze(&mut self) -> Result<()> {
        self.is_frozen = true;
        Ok(())
    }

    fn next_range(&mut self) -> Result<Option<Range>> {
        if !self.is_frozen {
            // The driver asks whenever anything wakes it, and on a remote store each look costs requests.
            let (now, is_remote) = (Instant::now(), wasmill_storage::is_remote(&self.input.log.root));
            if !is_remote || now >= self.next_look {
                self.look()?;
                self.next_look = now + if is_remote { REMOTE_POLL } else { LOCAL_POLL };
            }
            self.run.iter().for_each(|(_, alarm)| alarm.set(self.next_look));
        }
        let (end, pieces) = self.admit()?;
        if end == self.offset && self.is_anchored {
            return Ok(None);
        }
        Ok(Some(Range { end: stored::encode(&end)?, detail: stored::encode(&pieces)? }))
    }

    fn splits(&mut self, range: &Range, scan: &Scan) -> Result<Vec<Box<dyn Split>>> {
        let end: Offset = stored::decode(&range.end)?;
        if end.reservoir_id != self.planned.metadata.id {
            self.check_table(&end)?;
        }
        self.input.splits(&self.layout, stored::decode(&range.detail)?, scan)
    }

    fn outline(&self) -> Option<Value> {
        Some(self.planned.outline())
    }

    fn is_portable(&self) -> bool {
        true
    }

    fn seal(&mut self, _batch_id: u64, range: Option<&Range>) -> Result<Durable> {
        if let Some(range) = range {
            self.offset = stored::decode(&range.end)?;
        }
        self.is_anchored = true;
        let state = State { offset: self.offset.clone(), columns: self.columns.clone() };
        Ok(Durable { value: stored::encode(&state)?, files: Vec::new() })
    }

    fn backlog(&self) -> Backlog {
        let Offset { reservoir_version: next, is_starting_version, .. } = self.offset;
        let current = self.current.as_ref().filter(|(key, _)| *key == (next, is_starting_version));
        let rest =
            current.and_then(|(_, pieces)| pieces.all.get(self.offset.files_read()..)).unwrap_or_default();
        let first_unseen = next + i64::from(current.is_some());
        // Later commits have not been opened yet; each counts as one file.
        let unseen = (self.head.version + 1 - first_unseen).max(0) as u64;
        let bytes = rest.iter().fold(0u64, |sum, piece| sum.saturating_add(piece.file.bytes()));
        Backlog { files: Some(rest.len() as u64 + unseen), bytes: Some(bytes), rows: None }
    }

    fn latest_offset(&self) -> Value {
        serde_json::json!(Offset::before(&self.head.metadata.id, self.head.version + 1))
    }
}
