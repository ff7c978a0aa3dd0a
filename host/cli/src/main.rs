//! The `wasmill` command.

mod check;
mod cluster;
mod limits;
mod live;
mod logging;
mod query_file;
mod remote;
mod run;
mod serve;
mod state;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use wasmill_model::{Error, ErrorKind, Result};

// The system allocator hands large buffers back to the kernel after every batch.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Streaming SQL with Spark's answers, and functions in WebAssembly
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    limits: limits::Args,
}

#[derive(Subcommand)]
enum Command {
    /// Run one query, with no server
    Run(run::Args),
    /// Check a query, and print its plan and output schema
    Check(query_file::Local),
    /// List a checkpoint's state, or run SQL over it
    State(state::Args),
    /// Run queries behind a REST API and a web UI
    Serve(serve::Args),
    /// Run batches for a `run` or a `serve` that was given --workers
    Worker(cluster::WorkerArgs),
    #[command(flatten)]
    Remote(remote::Command),
    #[command(flatten)]
    Toolkit(wasmill_toolkit::Command),
}

fn execute(Cli { command, limits }: Cli) -> Result<ExitCode> {
    match command {
        Command::Run(args) => run::run(args, limits.runtime()?),
        Command::Check(args) => check::run(args, limits.runtime()?),
        Command::State(args) => state::run(args, limits.runtime()?),
        Command::Serve(args) => serve::run(args, limits.runtime()?, limits.private_folders()),
        Command::Worker(args) => cluster::work(args, limits.runtime()?, limits.private_folders()),
        Command::Remote(command) => command.run(),
        Command::Toolkit(command) => command.run(&|| limits.sandbox()),
    }
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let thread = std::thread::Builder::new().name("wasmill".into()).stack_size(wasmill_engine::STACK_BYTES);
    let outcome = thread.spawn(|| execute(cli)).map_err(Error::unavailable);
    match outcome.and_then(|thread| {
        thread.join().unwrap_or_else(|_| Err(Error::bug("internal error; please report it")))
    }) {
        Ok(code) => code,
        Err(error) => {
            live::say(format_args!("error: {error}"));
            ExitCode::from(if error.kind == ErrorKind::Invalid { 2 } else { 1 })
        }
    }
}

/// Writes a result to standard output. A reader that has had enough, such as `head`, is no error.
fn print(text: impl AsRef<[u8]>) -> Result<ExitCode> {
    match std::io::Write::write_all(&mut std::io::stdout(), text.as_ref()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Error::unavailable(format!("cannot print: {error}")))
        }
        _ => Ok(ExitCode::SUCCESS),
    }
}
