//! A checkpoint's state as static tables. It reads committed files alone, so the query need not pause.

use std::{collections::HashSet, path::Path, sync::Arc};

use arrow::{
    array::{ArrayRef, TimestampMicrosecondBuilder},
    datatypes::SchemaRef,
};
use parking_lot::Mutex;
use wasmill_connectors::{BATCH_ROWS, Scan, Split, SplitOutput, Table};
use wasmill_model::{Result, query::InputSpec, refuse, suggest, types};
use wasmill_state::{Budget, KEY_GROUPS, Layout, Manifest, NEVER, Shard, Spill, codec::Decoder};
use wasmill_storage::Store;

use crate::{
    Environment, NamedTables, Runtime,
    checkpoint::{Checkpoint, STATE},
};

/// Every table of a batch's state, by default the newest batch's, and that batch's id.
///
/// A table is named after its operator, and after the state variable or join side if there are several.
pub fn state_tables(
    runtime: &Arc<Runtime>,
    store: Arc<dyn Store>,
    path: &Path,
    batch: Option<u64>,
) -> Result<(u64, NamedTables)> {
    let checkpoint = Checkpoint::new(store, path);
    let commit = match (batch, checkpoint.head()?.commit) {
        (None, Some(newest)) => newest,
        (batch, _) => checkpoint.retained_commit(batch.unwrap_or(0))?,
    };
    let manifest = Arc::new(commit.state);
    let (mut tables, mut table_names) = (NamedTables::new(), Names::default());
    for stored in &manifest.tables {
        let (key, value) = (stored.key_schema()?, stored.value_schema()?);
        let (mut names, expiry) = (Names::default(), types::field("expires_at", types::timestamp()));
        let fields = key.fields().iter().chain(value.fields()).chain([&expiry]);
        let schema = types::schema(
            fields.map(|field| types::field(names.unique(field.name()), field.data_type().clone())),
        );
        let table = StateTable {
            checkpoint: checkpoint.clone(),
            manifest: manifest.clone(),
            operator: stored.operator.clone(),
            layout: Layout {
                name: stored.name.clone(),
                kind: "",
                key,
                value,
                scans: wasmill_state::Scans::Never,
                evolves: false,
            },
            budget: runtime.state_budget.clone(),
            schema,
        };
        let name = if stored.name.is_empty() {
            stored.operator.clone()
        } else {
            format!("{}_{}", stored.operator, stored.name)
        };
        tables.push((table_names.unique(&name), Arc::new(table)));
    }
    Ok((commit.batch_id, tables))
}

/// The `state` format of a query's `tables`.
pub(crate) fn table(spec: &InputSpec, environment: &Environment) -> Result<Arc<dyn Table>> {
    spec.options.allow_only(&[&["path", "table", "batchId"]])?;
    if spec.schema.is_some() {
        refuse!("a `state` table has its checkpoint's schema; remove `schema`");
    }
    let (storage, batch) = (&environment.storage, spec.options.number("batchId")?);
    let (_, tables) = state_tables(
        &environment.runtime,
        storage.store.clone(),
        &storage.locate(spec.options.require("path")?)?,
        batch,
    )?;
    let hint = |name: &str| suggest::hint(name, tables.iter().map(|(name, _)| name.as_str()));
    match (spec.options.get("table"), &tables[..]) {
        (None, [(_, only)]) => Ok(only.clone()),
        (None, _) => refuse!("option `table` is missing; {}", hint("")),
        (Some(name), _) => match tables.iter().find(|(known, _)| types::same_name(known, name)) {
            Some((_, table)) => Ok(table.clone()),
            None => refuse!("the checkpoint has no state table `{name}`; {}", hint(name)),
        },
    }
}

#[derive(Default)]
struct Names(HashSet<String>);

impl Names {
    fn unique(&mut self, name: &str) -> String {
        let mut candidates = std::iter::once(name.to_owned()).chain((2..).map(|n| format!("{name}_{n}")));
        candidates.find(|name| self.0.insert(name.to_lowercase())).expect("endless candidates")
    }
}

struct StateTable {
    checkpoint: Checkpoint,
    manifest: Arc<Manifest>,
    operator: String,
    layout: Layout,
    budget: Arc<Budget>,
    schema: SchemaRef,
}

impl Table for StateTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn splits(&self, scan: &Scan) -> Result<Vec<Box<dyn Split>>> {
        let operators = [(self.operator.as_str(), std::slice::from_ref(&self.layout))];
        let mut shard =
            Shard::new(0..KEY_GROUPS, &operators, &self.manifest, Spill::new(self.budget.clone()));
        shard.restore(
            &*self.checkpoint.store,
            &self.checkpoint.root.join(STATE),
            &self.manifest,
            &operators,
        )?;
        let rows: Vec<usize> = shard.operators[0].each(0).map(|table| table.len()).collect();
        let reading = Arc::new(Reading {
            shard: shard.into(),
            layout: self.layout.clone(),
            schema: self.schema.clone(),
            columns: scan.columns.clone(),
        });
        let groups = rows.into_iter().enumerate().filter(|(_, rows)| *rows > 0);
        Ok(groups
            .map(|(group, rows)| Box::new(GroupSplit { reading: reading.clone(), group, rows }) as _)
            .collect())
    }
}

struct Reading {
    shard: Mutex<Shard>,
    layout: Layout,
    schema: SchemaRef,
    columns: Vec<usize>,
}

struct GroupSplit {
    reading: Arc<Reading>,
    group: usize,
    rows: usize,
}

impl Split for GroupSplit {
    fn weight(&self) -> u64 {
        (self.rows * 16 * self.reading.schema.fields().len()) as u64
    }

    fn read(self: Box<Self>, output: &mut dyn SplitOutput) -> Result<()> {
        let Reading { shard, layout, schema, columns } = &*self.reading;
        let (mut keys, mut values) =
            (Decoder::new(layout.key.fields())?, Decoder::new(layout.value.fields())?);
        let (mut expiries, mut left) = (TimestampMicrosecondBuilder::new().with_timezone("UTC"), self.rows);
        shard.lock().operators[0].group(self.group)[0].for_each(&mut |entry| {
            keys.push(entry.key).and(values.push(entry.value))?;
            expiries.append_option(Some(entry.expiry).filter(|expiry| *expiry != NEVER));
            left -= 1;
            let rows = keys.len();
            if rows < BATCH_ROWS && left > 0 {
                return Ok(());
            }
            let all =
                [keys.finish()?, values.finish()?, vec![Arc::new(expiries.finish()) as ArrayRef]].concat();
            output.rows(wasmill_operators::batch(schema, all, rows)?.project(columns)?)
        })
    }
}
