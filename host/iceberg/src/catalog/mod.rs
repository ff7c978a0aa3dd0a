//! One table's entry in a catalog, which says what its current metadata is and changes that atomically.

mod http;
mod rest;
mod sqlite;

use std::{collections::HashMap, fmt};

use iceberg::{
    TableIdent, TableRequirement, TableUpdate,
    spec::{FormatVersion, Schema, UnboundPartitionSpec},
};
use parking_lot::Mutex;
use uuid::Uuid;
use wasmill_model::{Error, Options, Result, error::Cause, refuse};
use wasmill_storage::Storage;

use crate::{files::Files, metadata::Metadata};

const OPTIONS: &[&str] = &["table", "uri", "type", "warehouse"];

/// A table that does not exist yet.
#[derive(Clone)]
pub(crate) struct Creation {
    pub schema: Schema,
    pub spec: UnboundPartitionSpec,
    pub location: Option<String>,
    pub version: FormatVersion,
    pub properties: HashMap<String, String>,
}

pub(crate) struct Change {
    /// Part of the name of every file that is written for it.
    pub id: Uuid,
    pub requirements: Vec<TableRequirement>,
    pub updates: Vec<TableUpdate>,
}

trait Backend: Send + Sync {
    /// `known` is returned if it is still current.
    fn load(&self, known: Option<&Metadata>) -> Result<Option<Metadata>>;

    /// It is no error if someone else has just created the table.
    fn create(&self, creation: &Creation) -> Result<()>;

    /// After an error the change may or may not have been made.
    fn commit(&self, base: &Metadata, change: Change) -> Result<Metadata>;
}

pub(crate) struct Catalog {
    pub files: Files,
    pub name: TableIdent,
    backend: Box<dyn Backend>,
    known: Mutex<Option<Metadata>>,
}

impl Catalog {
    /// Touches nothing. `others` are the connector's own options.
    pub fn new(options: &Options, others: &[&str], storage: &Storage) -> Result<Self> {
        if options.get("path").is_some() {
            refuse!(
                "an Iceberg table is found in a catalog, not by `path`; give `table`, and `uri` or `warehouse`"
            );
        }
        let scheme = options.get("uri").and_then(|uri| uri.split_once("://")).map(|(scheme, _)| scheme);
        let is_rest = matches!(scheme, Some("http" | "https"));
        let given = options.choice("type", &[("rest", true), ("jdbc", false), ("sql", false)])?;
        if given.is_some_and(|given| given != is_rest) {
            refuse!(
                "option `type` does not match `uri`; `rest` needs an http(s) URL, the others a SQLite file"
            );
        }
        options.allow_only(&[OPTIONS, if is_rest { rest::OPTIONS } else { sqlite::OPTIONS }, others])?;
        let (name, files) = (table_name(options.require("table")?)?, Files(storage.clone()));
        let backend: Box<dyn Backend> = match is_rest {
            true => Box::new(rest::Rest::new(options, name.clone(), files.clone())?),
            false => Box::new(sqlite::Sqlite::new(options, name.clone(), files.clone())?),
        };
        Ok(Self { files, name, backend, known: None.into() })
    }

    /// Says which table an error is about.
    pub fn blame(&self, error: Error) -> Error {
        error.context(format!("Iceberg table `{self}`"))
    }

    /// The metadata that was last loaded or committed.
    pub fn known(&self) -> Option<Metadata> {
        self.known.lock().clone()
    }

    pub fn find(&self) -> Result<Option<Metadata>> {
        let found = self.backend.load(self.known().as_ref())?;
        self.known.lock().clone_from(&found);
        Ok(found)
    }

    pub fn load(&self) -> Result<Metadata> {
        self.find()?.ok_or_else(|| {
            Error::unavailable("the catalog has no such table; check `table`, or create it first")
                .because(Cause::Missing)
        })
    }

    /// Fails if another table has taken the name, because field ids and snapshots would mean something else.
    pub fn reload(&self, uuid: Uuid) -> Result<Metadata> {
        let table = self.load()?;
        same_table(uuid, table.uuid()).map(|()| table)
    }

    pub fn create(&self, creation: &Creation) -> Result<Metadata> {
        self.backend.create(creation).and_then(|()| self.load())
    }

    pub fn commit(&self, base: &Metadata, change: Change) -> Result<Metadata> {
        self.backend.commit(base, change).inspect(|table| *self.known.lock() = Some(table.clone()))
    }
}

impl fmt::Display for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}

pub(crate) fn same_table(expected: Uuid, found: Uuid) -> Result<()> {
    if expected != found {
        refuse!(
            "it has been replaced: the query began on the table with UUID {expected}, and this one has \
             {found}; name the first table, or use a new checkpoint location"
        );
    }
    Ok(())
}

fn table_name(text: &str) -> Result<TableIdent> {
    // The parts become folders and segments of URLs.
    let is_odd = |part: &str| part.is_empty() || part.contains(|c: char| c.is_control() || "/\\".contains(c));
    if !text.contains('.') || text.split('.').any(is_odd) {
        refuse!("option `table` is {text:?}; give a namespace and a name, such as `sales.orders`");
    }
    TableIdent::from_strs(text.split('.')).map_err(Error::bug)
}
