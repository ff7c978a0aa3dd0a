//! The driver's side of a sink: from a sealed batch to exactly one commit of the table.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use deltalake_core::kernel::Transaction;
use serde_json::json;
use wasmill_connectors::staging::Staged;
use wasmill_model::{Error, Result};

use super::{
    Run, Sealed, Written,
    intent::{Definition, Intent, Mode},
    ledger::Ledger,
    merge::{self, Merge},
    sweep,
};
use crate::{
    layout::Layout,
    log::{Actions, CHECKPOINT_INTERVAL, DataFile, Keep, Log, Snapshot},
    read::FileReader,
    schema,
    write::{Shape, Stage},
};

/// How often a commit is worked out anew because another writer changed what it rests on.
const MAX_ATTEMPTS: usize = 100;
/// Spark's is 10, for commits that come seconds apart. Ours may come many times a second.
const DEFAULT_CHECKPOINT_INTERVAL: i64 = 100;
/// Cleaning lists the whole log.
const CLEANING_INTERVAL: Duration = Duration::from_secs(3600);

pub struct Destination {
    table: Snapshot,
    run: Run,
    ledger: Ledger,
    /// The first batch that this run was asked to publish, and the last that it sealed itself.
    first_batch: Option<u64>,
    sealed_batch: Option<u64>,
    cleaned_at: Option<Instant>,
}

impl Destination {
    fn open(log: &Log, intent: &Intent, run: &Run) -> Result<Option<Self>> {
        let keep = Keep { files: !matches!(intent.mode, Mode::Append), app: Some(run.app.clone()) };
        let (run, ledger) = (run.clone(), Ledger::default());
        let open =
            |table| Self { table, run, ledger, first_batch: None, sealed_batch: None, cleaned_at: None };
        Ok(log.load(None, &keep)?.map(open))
    }

    /// The table is created empty, so that its readers need not wait for the first rows.
    pub fn open_or_create(log: &Log, intent: &Intent, run: Run) -> Result<Self> {
        if let Some(existing) = Self::open(log, intent, &run)? {
            return Ok(existing);
        }
        let Definition { protocol, shape } = intent.define(None, run.zone)?;
        let partitions = json!(shape.metadata.partition_columns).to_string();
        let info = json!({"operation": "CREATE TABLE", "operationParameters": {"partitionBy": partitions}});
        // If another writer creates it first, that does as well.
        log.create(
            0,
            &mut Actions {
                info,
                protocol: Some(protocol),
                metadata: Some(shape.metadata),
                ..Actions::default()
            },
        )?;
        Self::open(log, intent, &run)?.ok_or_else(|| log.missing())
    }

    pub fn define(&self, intent: &Intent) -> Result<Definition> {
        intent.define(Some(&self.table), self.run.zone).map_err(|error| error.context(&self.table.log))
    }

    /// Makes sure, before the query commits, that the table as it is now will take the batch.
    pub fn prepare(
        &mut self,
        batch: u64,
        intent: &Intent,
        used: &Shape,
        groups: Vec<Written>,
        changes: &Staged,
    ) -> Result<(Shape, Written)> {
        self.table.catch_up()?;
        if self.table.metadata.id != used.metadata.id {
            return Err(self.replaced());
        }
        let (shape, mut files) = (self.define(intent)?.shape, Vec::new());
        for group in &groups {
            files.extend(self.refit(batch, intent, group, &shape)?);
        }
        if let Mode::Upsert(roles) = &intent.mode
            && !shape.metadata.accepts_files_of(&used.metadata)
        {
            self.run.staging.read(changes, &mut |rows| merge::check(roles, &shape, &rows))?;
        }
        self.sealed_batch = Some(batch);
        let metadata = shape.metadata.clone();
        Ok((shape, Written { metadata, files }))
    }

    /// The files, written anew if someone has changed the table's columns or rules in the meantime.
    fn refit(&self, batch: u64, intent: &Intent, written: &Written, shape: &Shape) -> Result<Vec<DataFile>> {
        if shape.metadata.accepts_files_of(&written.metadata) {
            return Ok(written.files.clone());
        }
        let (log, old) = (&self.table.log, Arc::new(Layout::new(&written.metadata)?));
        let given = intent.columns.iter().filter_map(|column| schema::find(&old.columns, &column.name));
        let reader = FileReader::new(log, &old, given.collect(), self.run.zone)?;
        let mut stage = Stage::new(log, &shape.metadata, &shape.layout, self.run.files(batch));
        for file in &written.files {
            reader.read_whole(file, &mut |rows| stage.add(&shape.complete(&rows)?))?;
        }
        stage.finish()
    }

    pub fn publish(&mut self, batch: u64, sealed: Option<Sealed>) -> Result<()> {
        self.first_batch.get_or_insert(batch);
        let Some(sealed) = sealed else { return Ok(()) };
        if self.sealed_batch == Some(batch) || (sealed.root == self.table.log.root && self.has(batch)) {
            return self.commit(batch, &sealed);
        }
        // An earlier run sealed it, maybe in another mode or for another folder. Or the table has moved.
        let (log, id) = (self.table.log.clone(), &sealed.written.metadata.id);
        let moved: &[&Path] = if sealed.root == log.root { &[] } else { &[&sealed.root] };
        for root in moved.iter().copied().chain([&*log.root]) {
            let Ok(log) = Log::new(&log.storage, root) else { continue };
            let Some(mut own) = Self::open(&log, &sealed.intent, &self.run)? else { continue };
            if own.table.metadata.id == *id || own.table.transaction.is_some() {
                own.require_files(batch, &sealed)?;
                return own.commit(batch, &sealed);
            }
        }
        (self.run.warn)(format!(
            "the table that got the batches up to {batch} is gone; {log} starts after them"
        ));
        Ok(())
    }

    fn replaced(&self) -> Error {
        Error::unavailable(format!("the table {} has been replaced; start the query again", self.table.log))
    }

    fn has(&self, batch: u64) -> bool {
        self.table.transaction.is_some_and(|last| last >= batch as i64)
    }

    fn require_files(&self, batch: u64, sealed: &Sealed) -> Result<()> {
        let log = &self.table.log;
        for file in sealed.written.files.iter().filter(|_| !self.has(batch)) {
            let path = log.locate(&file.path)?;
            if log.store().stat_file(&path)?.is_none() {
                return Err(Error::data(format!(
                    "batch {batch} cannot be added to the table, because {} was removed while the query was \
                     stopped, perhaps by VACUUM; restore it, or use a new checkpoint location",
                    path.display()
                )));
            }
        }
        Ok(())
    }

    fn commit(&mut self, batch: u64, sealed: &Sealed) -> Result<()> {
        for _ in 0..MAX_ATTEMPTS {
            // The commit is made on top of this very snapshot, so the check cannot go stale.
            self.table.catch_up()?;
            if self.has(batch) {
                return Ok(());
            }
            if self.table.metadata.id != sealed.written.metadata.id && self.table.transaction.is_none() {
                return Err(self.replaced());
            }
            let mut actions = match self.actions(batch, sealed) {
                Ok(Some(actions)) => actions,
                // A file was compacted and vacuumed while it was being merged.
                Err(error)
                    if error.is_missing() && self.table.log.read(self.table.version + 1)?.is_some() =>
                {
                    continue;
                }
                other => return other.map(drop),
            };
            let mut removed: Vec<_> = actions.removes.iter().map(|file| file.path.clone()).collect();
            removed.sort_unstable();
            let tolerates = |other: &Actions| match sealed.intent.mode {
                Mode::Append => true,
                Mode::Complete => other.adds.is_empty() && other.removes.is_empty(),
                // As under Spark's WriteSerializable, a blind append counts as coming after the merge.
                Mode::Upsert(_) => {
                    let mut files = other.adds.iter().chain(&other.removes);
                    let only_moves = other.transactions.is_empty() && files.all(|file| !file.data_change);
                    (only_moves || other.info["isBlindAppend"] == true)
                        && other.removes.iter().all(|file| removed.binary_search(&file.path).is_err())
                }
            };
            if self.table.commit(&mut actions, &tolerates)? {
                self.tidy_log();
                return Ok(());
            }
            actions.adds.retain(|file| sealed.written.files.iter().all(|own| own.path != file.path));
            self.table.log.delete(&[actions.adds, actions.cdc].concat())?;
        }
        Err(self.table.log.contended())
    }

    /// `None` if there is nothing to say.
    fn actions(&mut self, batch: u64, sealed: &Sealed) -> Result<Option<Actions>> {
        let Sealed { intent, written, changes, .. } = sealed;
        let (Definition { protocol, shape }, table) = (self.define(intent)?, &self.table);
        let mut actions = Actions { adds: self.refit(batch, intent, written, &shape)?, ..Actions::default() };
        let (operation, mode) = match &intent.mode {
            Mode::Append => ("STREAMING UPDATE", "Append"),
            Mode::Complete => {
                actions.removes = table.files.values().cloned().collect();
                ("STREAMING UPDATE", "Complete")
            }
            Mode::Upsert(roles) => {
                let merge = Merge::new(table, &shape, roles, self.run.files(batch), &mut self.ledger)?;
                actions = merge.run(&self.run.staging, changes)?;
                ("MERGE", "Update")
            }
        };
        actions.removes.iter_mut().for_each(|file| file.data_change = true);
        actions.protocol = Some(protocol).filter(|own| *own != table.protocol);
        actions.metadata = Some(shape.metadata).filter(|own| *own != table.metadata);
        // An upsert that changes no row still commits, so that a rival sees what it put in the ledger.
        if actions.adds.is_empty()
            && actions.removes.is_empty()
            && actions.metadata.is_none()
            && changes.rows() == 0
        {
            return Ok(None);
        }
        // Without `lastUpdated`, no retention setting can make the table forget it.
        actions.transactions.push(Transaction::new(&self.run.app, batch as i64));
        actions.info = json!({
            "operation": operation,
            "operationParameters": {"outputMode": mode, "queryId": self.run.app, "epochId": batch.to_string()},
            "isBlindAppend": matches!(intent.mode, Mode::Append),
        });
        if let Some(text) = &intent.user_metadata {
            actions.info["userMetadata"] = text.as_str().into();
        }
        Ok(Some(actions))
    }

    /// The batch is in the table, so a failure here only leaves the log longer.
    fn tidy_log(&mut self) {
        let interval = self.table.metadata.property(CHECKPOINT_INTERVAL).filter(|interval| *interval > 0);
        if self.table.version % interval.unwrap_or(DEFAULT_CHECKPOINT_INTERVAL) != 0 {
            return;
        }
        let mut outcome = self.table.checkpoint().map(drop);
        if outcome.is_ok() && self.cleaned_at.is_none_or(|last| last.elapsed() >= CLEANING_INTERVAL) {
            self.cleaned_at = Some(Instant::now());
            outcome = self.table.clean_log();
        }
        if let Err(error) = outcome {
            (self.run.warn)(format!(
                "the table's log was not tidied, and that will be tried again later: {error}"
            ));
        }
    }

    pub fn sweep(&mut self) -> Result<()> {
        self.table.catch_up()?;
        self.first_batch.map_or(Ok(()), |first| sweep::sweep(&self.table, &self.run, first))
    }
}
