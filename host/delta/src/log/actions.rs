//! The lines of a commit file.
//!
//! deltalake-core's own forms decode a file's path and encode it anew, and a `remove` that spells a
//! path differently from its `add` removes nothing. These keep the path as it was written.

use std::{collections::BTreeMap, time::Duration};

use deltalake_core::kernel::{DeletionVectorDescriptor, Transaction};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use wasmill_model::{Error, Result, duration, types};

/// By the columns' physical names.
pub type PartitionValues = BTreeMap<String, Option<String>>;

/// What an `add`, a `remove` or a `cdc` action says about a file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DataFile {
    /// A URI, usually relative to the table.
    pub path: String,
    /// A `remove` may leave out this and the size.
    pub partition_values: Option<PartitionValues>,
    pub size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub modification_time: Option<i64>,
    #[serde(default)]
    pub data_change: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stats: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_vector: Option<DeletionVectorDescriptor>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_timestamp: Option<i64>,
}

impl DataFile {
    pub fn bytes(&self) -> u64 {
        self.size.unwrap_or(0)
    }

    /// Its rows that are not deleted, if its writer counted them.
    pub fn rows(&self) -> Option<u64> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Count {
            num_records: u64,
        }
        let written = serde_json::from_str::<Count>(self.stats.as_ref()?).ok()?.num_records;
        written.checked_sub(self.deletion_vector.as_ref().map_or(0, |vector| vector.cardinality as u64))
    }

    /// `None` if the column's values are in the file. An empty value stands for NULL.
    pub fn partition_value(&self, column: &str) -> Option<Option<&str>> {
        let (_, value) =
            self.partition_values.iter().flatten().find(|(own, _)| types::same_name(own, column))?;
        Some(value.as_deref().filter(|value| !value.is_empty()))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    pub format: Value,
    pub schema_string: String,
    pub partition_columns: Vec<String>,
    #[serde(default)]
    pub configuration: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_time: Option<i64>,
}

pub const APPEND_ONLY: &str = "delta.appendOnly";
pub const CHANGE_FEED: &str = "delta.enableChangeDataFeed";
pub const CHECKPOINT_INTERVAL: &str = "delta.checkpointInterval";
pub const FILE_RETENTION: &str = "delta.deletedFileRetentionDuration";
pub const INDEXED_COLUMNS: &str = "delta.dataSkippingNumIndexedCols";
pub const LOG_CLEANUP: &str = "delta.enableExpiredLogCleanup";
pub const LOG_RETENTION: &str = "delta.logRetentionDuration";

impl Metadata {
    pub fn property<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.configuration.get(name)?.trim().to_lowercase().parse().ok()
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.property(name) == Some(true)
    }

    /// A retention that cannot be read is an error, because the default might be shorter.
    pub fn retention(&self, name: &str, default_days: u64) -> Result<Duration> {
        match self.configuration.get(name) {
            Some(text) => duration::parse(text).map_err(|error| error.context(format!("property `{name}`"))),
            None => Ok(Duration::from_secs(default_days * 24 * 3600)),
        }
    }

    /// Each CHECK constraint's name and condition.
    pub fn constraints(&self) -> impl Iterator<Item = (&str, &str)> {
        let all = self.configuration.iter();
        all.filter_map(|(key, sql)| Some((key.strip_prefix("delta.constraints.")?, sql.as_str())))
    }

    /// `name` or `id`, if files do not call columns by their names.
    pub fn column_mapping(&self) -> Option<String> {
        self.property("delta.columnMapping.mode").filter(|mode| mode != "none")
    }

    /// Whether a file that was written for the other is also right for this.
    pub fn accepts_files_of(&self, other: &Self) -> bool {
        self.schema_string == other.schema_string
            && self.partition_columns == other.partition_columns
            && self.column_mapping() == other.column_mapping()
            && self.constraints().eq(other.constraints())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Protocol {
    pub min_reader_version: i32,
    pub min_writer_version: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reader_features: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writer_features: Option<Vec<String>>,
}

#[derive(Default)]
pub struct Actions {
    /// The `commitInfo`, which may hold anything.
    pub info: Value,
    pub protocol: Option<Protocol>,
    pub metadata: Option<Metadata>,
    pub transactions: Vec<Transaction>,
    pub removes: Vec<DataFile>,
    pub adds: Vec<DataFile>,
    pub cdc: Vec<DataFile>,
}

/// Readers are to pass over actions that they do not know.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line {
    commit_info: Option<Value>,
    protocol: Option<Protocol>,
    meta_data: Option<Metadata>,
    txn: Option<Transaction>,
    remove: Option<Change>,
    add: Option<Change>,
    cdc: Option<DataFile>,
}

/// Insists on `dataChange`: a guess would make a stream skip the file's rows, or repeat them.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Change {
    data_change: bool,
    #[serde(flatten)]
    file: DataFile,
}

impl From<Change> for DataFile {
    fn from(Change { data_change, file }: Change) -> Self {
        Self { data_change, ..file }
    }
}

impl Actions {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        if bytes.trim_ascii().is_empty() {
            return Err(Error::data("it is empty"));
        }
        let mut actions = Self::default();
        for line in serde_json::Deserializer::from_slice(bytes).into_iter::<Line>() {
            let line = line.map_err(Error::data)?;
            actions.info = line.commit_info.unwrap_or(actions.info);
            actions.protocol = line.protocol.or(actions.protocol);
            actions.metadata = line.meta_data.or(actions.metadata);
            actions.transactions.extend(line.txn);
            actions.removes.extend(line.remove.map(DataFile::from));
            actions.adds.extend(line.add.map(DataFile::from));
            actions.cdc.extend(line.cdc);
        }
        Ok(actions)
    }

    /// Removed files count as deleted at `now`, in milliseconds.
    pub fn to_lines(&self, now: i64) -> String {
        let bare = |file: &DataFile| DataFile { stats: None, modification_time: None, ..file.clone() };
        let remove = |file| {
            let mut action = json!(DataFile { deletion_timestamp: Some(now), ..bare(file) });
            action["extendedFileMetadata"] = true.into();
            json!({"remove": action})
        };
        let lines = std::iter::once(json!({"commitInfo": self.info}))
            .chain(self.protocol.iter().map(|protocol| json!({"protocol": protocol})))
            .chain(self.metadata.iter().map(|metadata| json!({"metaData": metadata})))
            .chain(self.transactions.iter().map(|transaction| json!({"txn": transaction})))
            .chain(self.removes.iter().map(remove))
            .chain(self.adds.iter().map(|file| json!({"add": file})))
            .chain(self.cdc.iter().map(|file| json!({"cdc": DataFile { data_change: false, ..bare(file) }})));
        lines.map(|line| format!("{line}\n")).collect()
    }

    /// The version that this commit records for an application.
    pub fn transaction(&self, app: &str) -> Option<i64> {
        self.transactions.iter().find(|own| own.app_id == app).map(|own| own.version)
    }

    pub fn operation(&self) -> Option<&str> {
        self.info["operation"].as_str()
    }
}
