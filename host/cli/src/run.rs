//! `wasmill run`.

use std::{path::PathBuf, process::ExitCode, sync::Arc};

use signal_hook::{
    consts::{SIGINT, SIGTERM},
    iterator::Signals,
};
use wasmill_engine::Runtime;
use wasmill_model::{Error, ErrorKind, Result, signal::Signal};

use crate::{
    cluster,
    live::{Live, say},
    query_file,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    file: query_file::Local,
    /// Append a line of Spark's progress JSON to this file for each batch
    #[arg(long, value_name = "FILE")]
    progress: Option<PathBuf>,
    #[command(flatten)]
    cluster: cluster::DriverArgs,
}

pub fn run(args: Args, runtime: Arc<Runtime>) -> Result<ExitCode> {
    let signal = stop_on_signals()?;
    let runtime = args.cluster.attach(runtime, |news| say(format_args!("note: {news}")))?;
    if let Some(Err(refusal)) = runtime.cluster.as_ref().map(|cluster| cluster.members())
        && !refusal.is_outage()
    {
        return Err(refusal.with_kind(ErrorKind::Invalid));
    }
    let (spec, query) = args.file.prepare(runtime)?;
    let compatibility = query.compatibility()?;
    compatibility.require()?;
    query.describe().warnings.iter().for_each(|warning| say(format_args!("warning: {warning}")));
    compatibility.changes.iter().for_each(|change| say(format_args!("note: {change}")));
    if query.checkpoint().is_none() {
        say("note: there is no `checkpointLocation`, so the next run starts from the beginning");
    }
    let live = Arc::new(Live::new(&spec, args.progress.as_deref())?);
    let outcome = query.run(signal, live.clone());
    live.finish(outcome.as_ref().ok().copied());
    outcome.map(|_| ExitCode::SUCCESS)
}

/// The first signal lets the batch in hand commit, the second drops it, and the third exits at once.
fn stop_on_signals() -> Result<Arc<Signal>> {
    let mut signals = Signals::new([SIGINT, SIGTERM]).map_err(Error::unavailable)?;
    let signal = Arc::new(Signal::default());
    let query = signal.clone();
    std::thread::spawn(move || {
        let mut signals = signals.forever();
        signals.next();
        say("stopping after this batch; interrupt again to drop it (the next run repeats it)");
        query.stop();
        signals.next();
        query.abort();
        signals.next();
        std::process::exit(1);
    });
    Ok(signal)
}
