//! The log of a process that serves.

use std::io::IsTerminal;

use tracing::Level;
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

/// Libraries are left out: they narrate their work, and log as errors what wasmill expects and handles.
pub fn to_stderr() {
    let ours = Targets::new().with_target("wasmill", Level::INFO);
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let lines = if std::io::stderr().is_terminal() { lines } else { lines.with_ansi(false) };
    tracing_subscriber::registry().with(lines).with(ours).try_init().ok();
}
