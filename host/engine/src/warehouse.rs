//! The folder of named tables. Each is a Delta table in a folder of its name, so there is no catalog to keep in step.

use std::path::{Path, PathBuf};

use wasmill_model::{
    Error, QuerySpec, Result, refuse, suggest,
    table::{Connector, canonical_name},
};
use wasmill_storage::{Grants, Storage};

const LOG: &str = "_delta_log";

#[derive(Clone)]
pub struct Warehouse {
    root: PathBuf,
    /// The operator's. A query's own grants do not reach the warehouse.
    storage: Storage,
}

impl Warehouse {
    /// `location` is a folder or a URL, which need not exist yet.
    pub fn new(storage: Storage, location: &str) -> Result<Self> {
        Ok(Self { root: storage.locate(location)?, storage })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// `name` has been through [`canonical_name`].
    pub fn folder(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    fn log_folder(&self, name: &str) -> PathBuf {
        self.folder(name).join(LOG)
    }

    /// Reaches this one table and nothing else.
    pub fn storage(&self, name: &str) -> Storage {
        self.storage.clone().with_grants(Grants::default().allow(&self.folder(name)))
    }

    pub fn has(&self, name: &str) -> Result<bool> {
        Ok(self.storage.store.stat(&self.log_folder(name))?.is_some())
    }

    /// In order. Folders that are not tables are passed over.
    pub fn names(&self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        self.storage.store.entries(&self.root, Default::default(), &mut |entry| {
            let name = entry.path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
            if entry.is_folder
                && canonical_name(name).is_ok_and(|canonical| canonical == name)
                && self.has(name)?
            {
                names.push(name.to_owned());
            }
            Ok(())
        })?;
        names.sort();
        Ok(names)
    }

    /// The log goes last, so that after a crash there is still a table to drop.
    pub fn drop_table(&self, name: &str) -> Result<()> {
        let (store, folder) = (&self.storage.store, self.folder(name));
        // What a link points to is not the warehouse's.
        if store.stat(&folder)?.is_some_and(|entry| !entry.is_link) {
            let (mut folders, mut files) = (Vec::new(), Vec::new());
            store.entries(&folder, Default::default(), &mut |entry| {
                if !entry.path.ends_with(LOG) {
                    if entry.is_folder { &mut folders } else { &mut files }.push(entry.path);
                }
                Ok(())
            })?;
            store.delete_files(&files)?;
            folders.iter().try_for_each(|path| store.delete(path))?;
        }
        store.delete(&folder)
    }

    fn require(&self, name: &str) -> Result<()> {
        if self.has(name)? {
            return Ok(());
        }
        let known = self.names()?;
        let way_out = match suggest::closest(name, known.iter().map(String::as_str)) {
            Some(close) => format!("did you mean `{close}`? If not, first"),
            None => "first".into(),
        };
        refuse!(
            "there is no table `{name}` yet; {way_out} start the query that writes it with `sink: {{table: {name}}}`"
        )
    }
}

/// Gives each connector that names a table its path.
pub(crate) fn resolve(spec: &mut QuerySpec, warehouse: Option<&Warehouse>) -> Result<()> {
    for Connector { field, is_sink, table, options, .. } in spec.connectors() {
        let Some(name) = table else { continue };
        let blame = |error: Error| error.context(&field).in_field(format!("{field}.table"));
        let Some(warehouse) = warehouse else {
            let message = format!(
                "table `{name}` needs a warehouse; add `--warehouse DIR`, or deploy the query to a server"
            );
            return Err(blame(Error::invalid(message)));
        };
        if !is_sink {
            warehouse.require(name).map_err(blame)?;
        }
        options.set("path", warehouse.folder(name).to_string_lossy());
    }
    Ok(())
}
