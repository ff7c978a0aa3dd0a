//! `wasmill state`.

use std::{path::PathBuf, process::ExitCode, sync::Arc};

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use wasmill_engine::{Environment, Runtime, batch_sql, state_tables};
use wasmill_model::{Result, Zone, types};

use crate::{
    live::{plain, say},
    query_file,
};

#[derive(clap::Args)]
pub struct Args {
    /// The query's checkpoint: a folder or an object store URL. The query may be running
    checkpoint: PathBuf,
    /// The query file, if the checkpoint is reached with its `storage` settings
    #[arg(long, value_name = "FILE")]
    query: Option<PathBuf>,
    /// The value of a ${var:NAME} in that file (repeatable)
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = query_file::variable, requires = "query")]
    vars: Vec<(String, String)>,
    /// A read-only query over the state's tables; without it they are listed
    #[arg(long)]
    sql: Option<String>,
    /// A retained batch [default: the newest]
    #[arg(long, value_name = "N")]
    batch: Option<u64>,
    /// Print JSON lines instead of a table
    #[arg(long)]
    json: bool,
    /// The most rows to print
    #[arg(long, value_name = "N", default_value_t = 10_000)]
    limit: usize,
    #[arg(long, value_name = "ZONE", default_value = "UTC")]
    time_zone: Zone,
}

pub fn run(args: Args, runtime: Arc<Runtime>) -> Result<ExitCode> {
    let mut storage = wasmill_cloud::storage(".".as_ref());
    if let Some(query) = args.query {
        let (_, spec) = query_file::Args { query, vars: args.vars }.read()?;
        storage = Environment::local(runtime.clone(), storage).storage_for(&spec)?;
    }
    let (batch, tables) = state_tables(&runtime, storage.store, &args.checkpoint, args.batch)?;
    let Some(sql) = args.sql else {
        say(format_args!(
            "batch {batch} has {} state table{}",
            tables.len(),
            if tables.len() == 1 { "" } else { "s" }
        ));
        let lines = tables.iter().map(|(name, table)| {
            format!("{}: {}\n", types::quote(name), types::ddl(table.schema().fields()))
        });
        return crate::print(lines.collect::<String>());
    };
    let answer = batch_sql(&runtime, &sql, &tables, args.time_zone, args.limit, Arc::default())?;
    if answer.truncated {
        say(format_args!("warning: these are the first {} rows; raise `--limit` for more", args.limit));
    }
    let rows = &answer.rows;
    crate::print(match args.json {
        true => (0..rows.num_rows())
            .map(|row| wasmill_text::json::row_text(rows, row, args.time_zone) + "\n")
            .collect(),
        false => table(rows, args.time_zone)?,
    })
}

fn table(rows: &RecordBatch, zone: Zone) -> Result<String> {
    let text = |column: &ArrayRef| {
        let (nulls, formatter) =
            (column.logical_nulls(), wasmill_text::display::Formatter::new(column, zone));
        let is_null = |row: usize| nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
        let cells = (0..column.len())
            .map(|row| if is_null(row) { "NULL".into() } else { plain(&formatter.text(row)) });
        Arc::new(StringArray::from_iter_values(cells)) as ArrayRef
    };
    let names = rows.schema_ref().fields().iter().map(|field| field.name());
    let cells = RecordBatch::try_from_iter(names.zip(rows.columns().iter().map(text)))?;
    Ok(format!("{}\n", arrow::util::pretty::pretty_format_batches(&[cells])?))
}
