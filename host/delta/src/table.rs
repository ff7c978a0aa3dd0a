//! A Delta table as a static table.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use parking_lot::Mutex;
use wasmill_connectors::{BuildContext, Scan, Split, Table};
use wasmill_model::{
    Error, Options, Result, Zone,
    query::InputSpec,
    refuse,
    time::{Micros, iso},
};

use crate::{
    layout::Layout,
    log::{Keep, Log, Snapshot, time_option},
    read::{Input, Piece},
    schema,
};

struct DeltaTable {
    input: Input,
    /// The table as it was when the query was planned, whose columns it keeps.
    planned: Snapshot,
    layout: Arc<Layout>,
    /// The version that the options ask for.
    fixed: Option<i64>,
    /// Its files are read when they are first needed, which `check` never does.
    snapshot: Mutex<Option<Snapshot>>,
}

pub fn table(spec: &InputSpec, context: &BuildContext) -> Result<Arc<dyn Table>> {
    let input = Input::new(spec, &["versionAsOf", "timestampAsOf"], context)?;
    let fixed = fixed_version(&input.log, &spec.options, context.zone)?;
    let planned = input.planned(fixed, context)?;
    let layout = Arc::new(Layout::new(&planned.metadata)?);
    Ok(Arc::new(DeltaTable { input, planned, layout, fixed, snapshot: Mutex::default() }))
}

fn fixed_version(log: &Log, options: &Options, zone: Zone) -> Result<Option<i64>> {
    let version =
        options.parsed("versionAsOf", "a version, from 0", |text| text.parse().ok().filter(|n| *n >= 0))?;
    let version = match (version, time_option(options, "timestampAsOf", zone)?) {
        (None, None) => return Ok(None),
        (Some(_), Some(_)) => refuse!("`versionAsOf` and `timestampAsOf` are both given; remove one"),
        (Some(version), None) => version,
        (None, Some(time)) => version_at(log, time)?,
    };
    let versions = log.versions()?;
    match versions.first().zip(versions.last()).ok_or_else(|| log.missing())? {
        (first, last) if (*first..=*last).contains(&version) => Ok(Some(version)),
        (first, last) => refuse!("{log} has no version {version}; give one from {first} to {last}"),
    }
}

fn version_at(log: &Log, time: Micros) -> Result<i64> {
    let shown = iso(time);
    match log.versions_around(time.saturating_add(1))? {
        (None, None) => Err(log.missing()),
        (None, Some(first)) => {
            refuse!(
                "`timestampAsOf` is {shown}, before version {first}, the first of {log}; give a later time"
            )
        }
        // A later commit could still change what that time means.
        (Some(last), None) if log.read(last)?.is_none_or(|commit| commit.time < time) => {
            refuse!("`timestampAsOf` is {shown}, after the last commit of {log}; give `versionAsOf: {last}`")
        }
        (Some(version), _) => Ok(version),
    }
}

impl DeltaTable {
    fn at<T>(&self, version: Option<i64>, look: impl FnOnce(&Snapshot) -> T) -> Result<T> {
        let (log, mut held) = (&self.input.log, self.snapshot.lock());
        let snapshot = match &mut *held {
            Some(snapshot) => snapshot.catch_up_to(version).map(|()| snapshot)?,
            none => none.insert(log.open(version, &Keep::FILES)?),
        };
        snapshot.protocol.require_readable().map_err(|error| error.context(log))?;
        let columns = schema::parse(&snapshot.metadata.schema_string)?;
        let change = match snapshot.metadata.id == self.planned.metadata.id {
            true => schema::obstacle(&self.layout.columns, &columns, false),
            false => Some("another table has taken its place".into()),
        };
        match change {
            Some(change) => Err(Error::unavailable(format!(
                "{log} has changed since the query started: {change}; start the query again to read it as it is now"
            ))),
            None => Ok(look(snapshot)),
        }
    }
}

impl Table for DeltaTable {
    fn schema(&self) -> SchemaRef {
        self.layout.schema.clone()
    }

    fn outline(&self) -> Option<serde_json::Value> {
        Some(self.planned.outline())
    }

    fn newest_version(&self) -> Result<Option<i64>> {
        self.fixed.map_or_else(|| self.at(None, |snapshot| snapshot.version), Ok).map(Some)
    }

    fn splits(&self, scan: &Scan) -> Result<Vec<Box<dyn Split>>> {
        let pieces = self
            .at(self.fixed.or(scan.version), |snapshot| snapshot.files.values().map(Piece::from).collect())?;
        self.input.splits(&self.layout, pieces, scan)
    }
}
