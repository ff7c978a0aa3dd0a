//! Threads for queries and other heavy work.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use wasmill_engine::STACK_BYTES;
use wasmill_model::{Error, Result};

/// The thread, and those that it starts, give way to the API's.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    let lowered = move || {
        // Only on Linux is the priority a thread's own.
        if cfg!(target_os = "linux") {
            rustix::process::nice(5).ok();
        }
        work();
    };
    let spawned = std::thread::Builder::new().name(name.into()).stack_size(STACK_BYTES).spawn(lowered);
    spawned.map(drop).map_err(|error| Error::unavailable(format!("cannot start a thread: {error}")))
}

/// The usual 1,024 open files are too few for a hundred queries.
pub fn raise_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).ok();
}
