//! A query file named on the command line.

use std::{
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

use wasmill_engine::{Environment, Query, Runtime};
use wasmill_model::{Error, ErrorKind, QuerySpec, Result, document};
use wasmill_storage::Storage;

#[derive(clap::Args)]
#[group(id = "query_file")]
pub struct Args {
    /// The query file, in YAML or JSON. Relative paths in it start at its folder
    pub query: PathBuf,
    /// The value of a ${var:NAME} (repeatable)
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = variable)]
    vars: Vec<(String, String)>,
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("write NAME=VALUE")
}

impl Args {
    pub fn prepare(&self, runtime: Arc<Runtime>) -> Result<(QuerySpec, Query)> {
        let prepare = || {
            let mut bytes = Vec::new();
            let file = std::fs::File::open(&self.query);
            file.and_then(|file| file.take(2 * document::MAX_BYTES as u64 + 4).read_to_end(&mut bytes))
                .map_err(Error::invalid)?;
            let mut spec = document::parse(&document::decode(&bytes)?, &self.vars)?;
            spec.name = spec.name.or(self.query.file_stem().map(|stem| stem.to_string_lossy().into()));
            let folder =
                self.query.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
            let query = Query::prepare(&spec, &Environment::local(runtime, Storage::local(folder)))?;
            Ok((spec, query))
        };
        prepare().map_err(|error: Error| {
            if error.kind == ErrorKind::Invalid { error.context(self.query.display()) } else { error }
        })
    }
}
