//! What `wasmill run` shows while it runs: the log, a live line on a terminal, and the progress file.

use std::{
    fmt::Display,
    fs::File,
    io::{IsTerminal, Write},
    path::Path,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use tracing::Level;
use wasmill_engine::{Observer, Outcome};
use wasmill_model::{Error, QuerySpec, Result, progress::Progress, query::Trigger};

/// Spells out control characters, so that users' rows and logs cannot drive the terminal.
pub fn plain(text: &str) -> String {
    let is_unsafe = |c: char| c.is_control() && !matches!(c, '\n' | '\t');
    text.chars().map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.into() }).collect()
}

/// Writes a line to standard error.
pub fn say(message: impl Display) {
    let _ = writeln!(std::io::stderr(), "{}", plain(&message.to_string()));
}

pub struct Live {
    bar: ProgressBar,
    file: Option<File>,
    batches: AtomicU64,
    rows_in: AtomicU64,
    rows_out: AtomicU64,
    malformed: AtomicU64,
    dead_letters: AtomicU64,
}

impl Live {
    pub fn new(spec: &QuerySpec, progress: Option<&Path>) -> Result<Self> {
        let open = |path: &Path| {
            let file = File::options().create(true).append(true).open(path);
            file.map_err(|error| {
                Error::invalid(format!("cannot write the progress to {}: {error}", path.display()))
            })
        };
        let prints_rows = spec.sinks.values().any(|sink| sink.format.eq_ignore_ascii_case("console"));
        let template = match spec.trigger {
            Trigger::AvailableNow => "{bar:24} {percent:>3}% {elapsed:>4}  {wide_msg}",
            _ => "{spinner} {elapsed:>4}  {wide_msg}",
        };
        let bar = match prints_rows && std::io::stdout().is_terminal() {
            true => ProgressBar::hidden(),
            false => {
                ProgressBar::new(1).with_style(ProgressStyle::with_template(template).map_err(Error::bug)?)
            }
        };
        if !bar.is_hidden() {
            bar.enable_steady_tick(std::time::Duration::from_millis(200));
        }
        let [batches, rows_in, rows_out, malformed, dead_letters] = Default::default();
        Ok(Self {
            bar,
            file: progress.map(open).transpose()?,
            batches,
            rows_in,
            rows_out,
            malformed,
            dead_letters,
        })
    }

    fn totals(&self) -> String {
        let counts = [
            ("in", &self.rows_in),
            ("out", &self.rows_out),
            ("malformed", &self.malformed),
            (
                if self.dead_letters.load(Relaxed) == 1 { "dead letter" } else { "dead letters" },
                &self.dead_letters,
            ),
        ];
        let shown = counts
            .iter()
            .enumerate()
            .filter(|(position, (_, count))| *position < 2 || count.load(Relaxed) > 0);
        shown
            .map(|(_, (label, count))| format!("{} {label}", HumanCount(count.load(Relaxed))))
            .collect::<Vec<_>>()
            .join(", ")
    }

    pub fn finish(&self, outcome: Option<Outcome>) {
        self.bar.finish_and_clear();
        if let Some(outcome) = outcome {
            let (word, batches) = (
                if outcome == Outcome::Finished { "finished" } else { "stopped" },
                self.batches.load(Relaxed),
            );
            say(format_args!(
                "{word} after {batches} batch{}: {}",
                if batches == 1 { "" } else { "es" },
                self.totals()
            ));
        }
    }
}

impl Observer for Live {
    fn progress(&self, progress: &Progress) {
        if let (Some(mut file), Ok(line)) = (self.file.as_ref(), serde_json::to_string(progress))
            && let Err(error) = file.write_all((line + "\n").as_bytes())
        {
            self.log(Level::WARN, "--progress", &error.to_string());
        }
        self.batches.fetch_add(1, Relaxed);
        self.rows_in.fetch_add(progress.num_input_rows, Relaxed);
        self.rows_out.fetch_add(progress.sinks.iter().map(|sink| sink.num_output_rows).sum(), Relaxed);
        self.malformed
            .fetch_add(progress.sources.iter().map(|source| source.num_malformed_rows).sum(), Relaxed);
        self.dead_letters.fetch_add(progress.num_dead_letters, Relaxed);
        if self.bar.is_hidden() {
            return;
        }
        // Sources count their backlog in different units, so the bar follows the share that each batch removes.
        let left: u64 =
            progress.sources.iter().filter_map(|source| source.backlog.bytes.or(source.backlog.rows)).sum();
        let whole = match self.batches.load(Relaxed) {
            1 => {
                left + left
                    / progress.sources.iter().filter_map(|source| source.backlog.files).sum::<u64>().max(1)
            }
            _ => self.bar.length().unwrap_or(0),
        };
        self.bar.set_length(whole.max(left).max(1));
        self.bar.set_position(whole.max(left).max(1) - left);
        let watermark = progress.event_time.get("watermark").map(|time| format!("  watermark {time}"));
        let rate = HumanCount(progress.processed_rows_per_second as u64);
        self.bar.set_message(format!(
            "batch {}  {rate} rows/s  {}{}",
            progress.batch_id,
            self.totals(),
            watermark.unwrap_or_default()
        ));
    }

    fn idle(&self) {
        self.bar.set_message(format!("waiting for input  {}", self.totals()));
    }

    fn log(&self, level: Level, origin: &str, message: &str) {
        let level = if level == Level::WARN { "warning".into() } else { level.as_str().to_lowercase() };
        self.bar.suspend(|| say(format_args!("{level}: {origin}: {message}")));
    }
}
