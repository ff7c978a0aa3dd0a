//! The embedded catalog: a SQLite file with the two tables of Iceberg's JDBC catalog and pyiceberg's `SqlCatalog`.
//!
//! A commit writes a new metadata file, and then swaps its name into the table's row if that is unchanged.

use std::{io::Read, path::PathBuf, time::Duration};

use iceberg::{
    TableIdent,
    spec::{SortOrder, TableMetadata, TableMetadataBuilder},
};
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, TransactionBehavior, params};
use uuid::Uuid;
use wasmill_model::{Error, Options, Result, refuse};
use wasmill_storage::is_remote;

use super::{Backend, Change, Creation};
use crate::{
    files::{Files, explain, url},
    metadata::Metadata,
};

pub(super) const OPTIONS: &[&str] = &["catalog"];
const DEFAULT_CATALOG: &str = "default";
const LOCK_WAIT: Duration = Duration::from_secs(60);

const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS iceberg_tables (
        catalog_name VARCHAR(255) NOT NULL,
        table_namespace VARCHAR(255) NOT NULL,
        table_name VARCHAR(255) NOT NULL,
        metadata_location VARCHAR(1000),
        previous_metadata_location VARCHAR(1000),
        iceberg_type VARCHAR(5),
        PRIMARY KEY (catalog_name, table_namespace, table_name)
    );
    CREATE TABLE IF NOT EXISTS iceberg_namespace_properties (
        catalog_name VARCHAR(255) NOT NULL,
        namespace VARCHAR(255) NOT NULL,
        property_key VARCHAR(255) NOT NULL,
        property_value VARCHAR(1000) NOT NULL,
        PRIMARY KEY (catalog_name, namespace, property_key)
    );";
const THIS_TABLE: &str = "catalog_name = ?1 AND table_namespace = ?2 AND table_name = ?3";

pub(super) struct Sqlite {
    /// As the query gives it. It is located at each use, which a worker never makes.
    file: String,
    warehouse: Option<String>,
    /// One file can hold several catalogs.
    catalog: Option<String>,
    name: TableIdent,
    files: Files,
}

impl Sqlite {
    pub fn new(options: &Options, name: TableIdent, files: Files) -> Result<Self> {
        let warehouse = options.get("warehouse").map(String::from);
        let file = match (options.get("uri"), &warehouse) {
            (Some(uri), _) => {
                let path = uri.strip_prefix("sqlite:///").or_else(|| uri.strip_prefix("jdbc:sqlite:"));
                // The value is not repeated, because a database's URL may hold a password.
                path.filter(|path| !path.is_empty() && *path != ":memory:").map(String::from).ok_or_else(
                    || {
                        Error::invalid(
                            "option `uri` names no supported catalog; give a REST catalog's http(s) URL, \
                         `sqlite:///PATH` or `jdbc:sqlite:PATH`",
                        )
                    },
                )?
            }
            (None, Some(folder)) if !folder.is_empty() => {
                format!("{}/catalog.db", folder.trim_end_matches('/'))
            }
            _ => refuse!("no catalog is given; add `uri`, or `warehouse` with a local folder"),
        };
        Ok(Self { file, warehouse, catalog: options.get("catalog").map(String::from), name, files })
    }

    fn path(&self) -> Result<PathBuf> {
        let path = self.files.0.locate(&self.file)?;
        if is_remote(&path) {
            refuse!(
                "a SQLite catalog must be a local file; add `uri: sqlite:///PATH`, or use a REST catalog"
            );
        }
        Ok(path)
    }

    fn key(&self) -> [String; 3] {
        let catalog = self.catalog.as_deref().unwrap_or(DEFAULT_CATALOG);
        [catalog.into(), self.name.namespace.join("."), self.name.name.clone()]
    }

    /// A connection for each call, so that nothing is held open and a replaced file is noticed.
    fn with<T>(&self, work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>) -> Result<T> {
        let path = self.path()?;
        let run = || {
            let mut database = Connection::open_with_flags(&path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
            database.busy_timeout(LOCK_WAIT)?;
            // Without EXTRA, a power cut could undo a commit that has returned.
            database.execute_batch("PRAGMA synchronous = EXTRA; PRAGMA trusted_schema = OFF")?;
            work(&mut database)
        };
        run().map_err(|error| match error.sqlite_error_code() {
            Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt | ErrorCode::Unknown) | None => {
                Error::invalid(format!("{} is not an Iceberg catalog ({error}); check `uri`", path.display()))
            }
            _ => Error::unavailable(format!("cannot use the catalog {}: {error}", path.display())),
        })
    }

    fn current_file(&self) -> Result<Option<String>> {
        if !self.path()?.exists() {
            return Ok(None);
        }
        let [catalog, namespace, name] = self.key();
        let rows: Vec<(String, Option<String>)> = self.with(|database| {
            if !database.table_exists(None, "iceberg_tables")? {
                return Ok(Vec::new());
            }
            let mut rows = database.prepare(
                "SELECT catalog_name, metadata_location FROM iceberg_tables \
                 WHERE table_namespace = ?1 AND table_name = ?2",
            )?;
            rows.query_map([namespace, name], |row| row.try_into())?.collect()
        })?;
        match (rows.iter().find(|(own, _)| *own == catalog), rows.first()) {
            (Some((_, file)), _) => Ok(file.clone()),
            (None, Some((other, _))) if self.catalog.is_none() => {
                refuse!(
                    "it is in the catalog named `{other}`, not `{catalog}`; add the option `catalog: {other}`"
                )
            }
            _ => Ok(None),
        }
    }

    fn default_location(&self) -> Result<String> {
        let [catalog, namespace, name] = self.key();
        let own: Option<String> = self.with(|database| {
            let sql = "SELECT property_value FROM iceberg_namespace_properties \
                       WHERE catalog_name = ?1 AND namespace = ?2 AND property_key = 'location'";
            database.query_row(sql, [&catalog, &namespace], |row| row.get(0)).optional()
        })?;
        let namespace = namespace.replace('.', "/");
        let folder = match (own, &self.warehouse) {
            (Some(own), _) => self.files.0.locate(&own)?,
            (None, Some(warehouse)) => self.files.0.locate(warehouse)?.join(namespace),
            (None, None) => self.path()?.with_file_name(namespace),
        };
        Ok(url(&folder.join(name)))
    }

    fn write(&self, metadata: &TableMetadata, version: u64, id: Uuid) -> Result<Metadata> {
        let folder = metadata.metadata_location().map_err(explain)?;
        let file = format!("{}/{version:05}-{id}.metadata.json", folder.trim_end_matches('/'));
        let json = serde_json::to_vec(metadata).map_err(Error::bug)?;
        self.files.put(&file, &json)?;
        Metadata::parse(&json, file, &self.name, &self.files)
    }
}

impl Backend for Sqlite {
    fn load(&self, known: Option<&Metadata>) -> Result<Option<Metadata>> {
        let Some(file) = self.current_file()? else { return Ok(None) };
        if let Some(known) = known.filter(|known| known.file == file) {
            return Ok(Some(known.clone()));
        }
        let mut json = match self.files.get(&file) {
            // A busy writer has already replaced and deleted it.
            Err(error) if error.is_missing() && self.current_file()?.as_ref() != Some(&file) => {
                return self.load(known);
            }
            json => json?,
        };
        if json.starts_with(&[0x1f, 0x8b]) {
            let mut plain = Vec::new();
            let unpacked = flate2::read::MultiGzDecoder::new(&json[..]).read_to_end(&mut plain);
            unpacked.map_err(|error| Error::data(format!("{file} cannot be unpacked: {error}")))?;
            json = plain.into();
        }
        Metadata::parse(&json, file, &self.name, &self.files).map(Some)
    }

    fn create(&self, creation: &Creation) -> Result<()> {
        let path = self.path()?;
        if !path.exists() {
            // An empty file is a database, and the store makes it and its folders durable.
            self.files.0.store.create(&path, &[])?;
        }
        self.with(|database| database.execute_batch(TABLES))?;
        let Creation { schema, spec, location, version, properties } = creation.clone();
        let location = location.map_or_else(|| self.default_location(), Ok)?;
        let metadata = TableMetadataBuilder::new(
            schema,
            spec,
            SortOrder::unsorted_order(),
            location,
            version,
            properties,
        )
        .and_then(TableMetadataBuilder::build)
        .map_err(explain)?;
        let file = self.write(&metadata.metadata, 0, Uuid::new_v4())?.file;
        let [catalog, namespace, name] = self.key();
        let is_ours = self.with(|database| {
            let database = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
            database.execute(
                "INSERT OR IGNORE INTO iceberg_namespace_properties \
                 (catalog_name, namespace, property_key, property_value) VALUES (?1, ?2, 'exists', 'true')",
                [&catalog, &namespace],
            )?;
            let added = database.execute(
                "INSERT OR IGNORE INTO iceberg_tables \
                 (catalog_name, table_namespace, table_name, metadata_location) VALUES (?1, ?2, ?3, ?4)",
                [&catalog, &namespace, &name, &file],
            )?;
            // The first version of these tables lacks the column.
            if added == 1 && database.column_exists(None, "iceberg_tables", "iceberg_type")? {
                let sql = format!("UPDATE iceberg_tables SET iceberg_type = 'TABLE' WHERE {THIS_TABLE}");
                database.execute(&sql, [&catalog, &namespace, &name])?;
            }
            database.commit().map(|()| added == 1)
        })?;
        self.files.remove((!is_ours).then_some(file))
    }

    /// The swap demands that nothing at all has changed, which covers the change's requirements.
    fn commit(&self, base: &Metadata, change: Change) -> Result<Metadata> {
        let builder = TableMetadata::clone(base).into_builder(Some(base.file.clone()));
        let built = change.updates.into_iter().try_fold(builder, |builder, update| update.apply(builder));
        let built = built.and_then(TableMetadataBuilder::build).map_err(explain)?;
        let version =
            base.file.rsplit('/').next().and_then(|name| name.split('-').next()?.parse::<u64>().ok());
        let deletes_old = base.property("write.metadata.delete-after-commit.enabled")?.unwrap_or(false);
        let table = self.write(&built.metadata, version.map_or(0, |version| version + 1), change.id)?;
        let [catalog, namespace, name] = self.key();
        let swapped = self.with(|database| {
            let sql = format!(
                "UPDATE iceberg_tables SET metadata_location = ?4, previous_metadata_location = ?5 \
                 WHERE {THIS_TABLE} AND metadata_location = ?5"
            );
            database.execute(&sql, params![catalog, namespace, name, table.file, base.file])
        })?;
        if swapped == 0 {
            self.files.remove([&table.file])?;
            return Err(Error::unavailable("another writer committed first"));
        }
        if deletes_old {
            self.files.remove(built.expired_metadata_logs.iter().map(|old| &old.metadata_file))?;
        }
        Ok(table)
    }
}
