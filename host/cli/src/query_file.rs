//! A query file named on the command line.

use std::{
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

use wasmill_engine::{Environment, Query, Runtime, Warehouse};
use wasmill_model::{Error, ErrorKind, QuerySpec, Result, document};

#[derive(clap::Args)]
#[group(id = "query_file")]
pub struct Args {
    /// The query file, in YAML or JSON. Relative paths in it start at its folder
    pub query: PathBuf,
    /// The value of a ${var:NAME} (repeatable)
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = variable)]
    pub vars: Vec<(String, String)>,
}

/// A query file that this process is to plan itself.
#[derive(clap::Args)]
pub struct Local {
    #[command(flatten)]
    file: Args,
    /// The folder or the object store URL that holds named tables
    #[arg(long, value_name = "DIR", env = "WASMILL_WAREHOUSE")]
    warehouse: Option<String>,
}

pub fn variable(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("write NAME=VALUE")
}

impl Args {
    pub fn folder(&self) -> &Path {
        self.query.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }

    /// Puts the file's name in front of an error that is the file's fault.
    pub fn blame(&self, error: Error) -> Error {
        if error.kind == ErrorKind::Invalid { error.context(self.query.display()) } else { error }
    }

    /// The file's text, and the query in it.
    pub fn read(&self) -> Result<(String, QuerySpec)> {
        let read = || {
            let mut bytes = Vec::new();
            let file = std::fs::File::open(&self.query);
            file.and_then(|file| file.take(2 * document::MAX_BYTES as u64 + 4).read_to_end(&mut bytes))
                .map_err(Error::invalid)?;
            let text = document::decode(&bytes)?;
            document::parse(&text, &self.vars).map(|spec| (text, spec))
        };
        read().map_err(|error| self.blame(error))
    }
}

impl Local {
    pub fn prepare(&self, runtime: Arc<Runtime>) -> Result<(QuerySpec, Query)> {
        let file = &self.file;
        let (_, mut spec) = file.read()?;
        spec.name = spec.name.or(file.query.file_stem().map(|stem| stem.to_string_lossy().into()));
        let storage = wasmill_cloud::storage(file.folder());
        let open = |location| Warehouse::new(storage.clone().with_base(Path::new(".")), location);
        let warehouse = self.warehouse.as_deref().map(open).transpose();
        let warehouse = warehouse.map_err(|error| error.context("--warehouse"))?;
        let environment = Environment { warehouse, ..Environment::local(runtime, storage) };
        let query = Query::prepare(&spec, &environment).map_err(|error| file.blame(error))?;
        Ok((spec, query))
    }
}
