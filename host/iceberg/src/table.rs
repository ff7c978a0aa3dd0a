//! The static table: all the rows of one snapshot.

use std::cell::OnceCell;

use arrow::datatypes::SchemaRef;
use iceberg::spec::{MAIN_BRANCH, SnapshotRef};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use wasmill_connectors::{BuildContext, Scan, Split, Table, stored};
use wasmill_model::{Error, Options, Result, Zone, query::InputSpec, refuse, time::iso};

use crate::{
    catalog::Catalog,
    files::explain,
    metadata::Metadata,
    read::{Outline, Plan, Reader, live_files, time_option},
};

const OPTIONS: &[&str] = &["snapshot-id", "as-of-timestamp", "tag", "branch"];
/// Iceberg's own id for the snapshot of a table that has none.
const NO_SNAPSHOT: i64 = -1;

enum Pick {
    /// Followed as it moves, with the table's current schema.
    Branch(String),
    /// With the schema that it was written under.
    Snapshot(SnapshotRef),
}

/// What a worker has in place of the catalog.
#[derive(Serialize, Deserialize)]
struct Brief {
    outline: Outline,
    /// The [`Metadata::excerpt`] of the snapshot to read.
    excerpt: Option<Value>,
}

pub(crate) struct IcebergTable {
    catalog: Catalog,
    reader: Reader,
    /// `None` on a worker.
    pick: Option<Pick>,
    newest: Mutex<Option<Newest>>,
}

/// The version that was last given.
struct Newest {
    id: i64,
    table: Metadata,
    excerpt: OnceCell<Option<Value>>,
}

impl IcebergTable {
    pub fn new(spec: &InputSpec, context: &BuildContext) -> Result<Self> {
        let catalog = Catalog::new(&spec.options, OPTIONS, &context.storage)?;
        let open = || {
            let reader = |outline| Reader::new(spec, outline, catalog.files.clone());
            if let Some(brief) = &context.outline {
                return Ok((None, reader(stored::decode::<Brief>(brief)?.outline)?));
            }
            let table = catalog.load()?;
            let pick = pick(&spec.options, context.zone, &table)?;
            let schema = match &pick {
                Pick::Branch(_) => table.current_schema().clone(),
                Pick::Snapshot(snapshot) => snapshot.schema(&table).map_err(explain)?,
            };
            Ok((Some(pick), reader(Outline::new(&table, &schema))?))
        };
        let (pick, reader) = open().map_err(|error| catalog.blame(error))?;
        Ok(Self { catalog, reader, pick, newest: None.into() })
    }

    fn newest(&self) -> Result<(i64, Metadata)> {
        let reload = || self.catalog.reload(self.reader.outline.table_uuid);
        let (id, table) = match &self.pick {
            Some(Pick::Snapshot(snapshot)) => {
                (snapshot.snapshot_id(), self.catalog.known().map_or_else(reload, Ok)?)
            }
            Some(Pick::Branch(name)) => reload().and_then(|table| Ok((head(&table, name)?, table)))?,
            None => return Err(Error::bug("a worker was not told which snapshot to read")),
        };
        let mut newest = self.newest.lock();
        if newest.as_ref().is_none_or(|newest| newest.id != id) {
            *newest = Some(Newest { id, table: table.clone(), excerpt: OnceCell::new() });
        }
        Ok((id, table))
    }

    fn plan(&self, scan: &Scan) -> Result<Plan> {
        let brief = scan.outline.as_ref().map(stored::decode::<Brief>).transpose()?;
        let (id, table) = match (scan.version, brief.and_then(|brief| brief.excerpt), self.catalog.known()) {
            (Some(id), Some(excerpt), _) => {
                let (json, Catalog { name, files, .. }) = (excerpt.to_string(), &self.catalog);
                (id, Metadata::parse(json.as_bytes(), "the driver's metadata".into(), name, files)?)
            }
            (Some(id), None, Some(known)) => (id, known),
            _ => self.newest()?,
        };
        let files = if id == NO_SNAPSHOT { Vec::new() } else { live_files(&table, snapshot(&table, id)?)? };
        Ok(Plan::new(&table, files))
    }
}

impl Table for IcebergTable {
    fn schema(&self) -> SchemaRef {
        self.reader.schema.clone()
    }

    fn newest_version(&self) -> Result<Option<i64>> {
        self.newest().map(|(id, _)| Some(id)).map_err(|error| self.catalog.blame(error))
    }

    fn outline(&self) -> Option<Value> {
        let excerpt = self.newest.lock().as_ref().and_then(|Newest { id, table, excerpt }| {
            excerpt.get_or_init(|| table.excerpt(*id).ok()).clone()
        });
        stored::encode(&Brief { outline: self.reader.outline.clone(), excerpt }).ok()
    }

    fn splits(&self, scan: &Scan) -> Result<Vec<Box<dyn Split>>> {
        let splits = self.plan(scan).and_then(|plan| self.reader.splits(plan, scan));
        splits.map_err(|error| self.catalog.blame(error))
    }
}

fn pick(options: &Options, zone: Zone, table: &Metadata) -> Result<Pick> {
    if let [first, second, ..] =
        OPTIONS.iter().filter(|name| options.get(name).is_some()).collect::<Vec<_>>()[..]
    {
        refuse!("options `{first}` and `{second}` each choose a snapshot; remove one");
    }
    let id = match (time_option(options, "as-of-timestamp", zone)?, options.get("tag")) {
        (Some(time), _) => Some(current_at(table, time)?),
        (_, Some(tag)) => Some(head(table, tag)?),
        _ => options.number("snapshot-id")?,
    };
    let branch = options.get("branch").unwrap_or(MAIN_BRANCH);
    match id {
        Some(id) => Ok(Pick::Snapshot(snapshot(table, id)?.clone())),
        None => head(table, branch).map(|_| Pick::Branch(branch.into())),
    }
}

fn head(table: &Metadata, name: &str) -> Result<i64> {
    match table.refs.get(name) {
        _ if name == MAIN_BRANCH => Ok(table.current_snapshot_id().unwrap_or(NO_SNAPSHOT)),
        Some(reference) => Ok(reference.snapshot_id),
        None => {
            let hint = wasmill_model::suggest::hint(name, table.refs.keys().map(String::as_str));
            refuse!("it has no branch or tag `{name}`; {hint}")
        }
    }
}

fn current_at(table: &Metadata, millis: i64) -> Result<i64> {
    match table.history().iter().rfind(|entry| entry.timestamp_ms <= millis) {
        Some(entry) => Ok(entry.snapshot_id),
        None => refuse!(
            "it has no snapshot from {} or before; give a later `as-of-timestamp`",
            iso(millis.saturating_mul(1000))
        ),
    }
}

fn snapshot(table: &Metadata, id: i64) -> Result<&SnapshotRef> {
    table.snapshot_by_id(id).ok_or_else(|| {
        Error::invalid(format!("it has no snapshot {id}, which may have expired; choose another"))
    })
}
