//! Keeping up the queue of files that a stream has yet to read.
//!
//! Notices bring new files at once. Scans find those that brought none, as on a network file system
//! or an object store.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use wasmill_model::{
    Result,
    time::{Clock, Micros, SystemClock, iso},
};

use super::{
    Warnings,
    location::{self, Location},
    scanner::{File, Scanner, Visitor},
    seen::{self, Key, Seen},
    watch::Watch,
};
use crate::{RunContext, alarm::Alarm};

/// The least time between scans, and how many times longer than the last scan a pause lasts.
const PAUSE_WITH_NOTICES: (Duration, u32) = (Duration::from_secs(5), 50);
const PAUSE_WITHOUT: (Duration, u32) = (Duration::from_millis(500), 5);
/// An object store charges for each listing.
const PAUSE_IF_REMOTE: (Duration, u32) = (Duration::from_secs(1), 2);
/// How long a file must stay unchanged if it was created and never closed, as a link is.
const QUIET_IF_OPEN: Duration = Duration::from_secs(3);
/// The same for a file that a scan found, whose notice may be on its way.
const QUIET_IF_FOUND: Duration = Duration::from_millis(100);

pub(super) struct Discovery {
    scanner: Scanner,
    pub queue: Queue,
    alarm: Alarm,
    next_scan: Instant,
    has_looked: bool,
    frozen: bool,
}

pub(super) struct Queue {
    pub seen: Seen,
    pub files: BTreeSet<File>,
    pub bytes: u64,
    keys: HashSet<Key>,
    /// Files that may still be being written: when to look again, and how long they must have been quiet.
    unsettled: HashMap<String, (Instant, Duration)>,
    /// What is asked of the files being found now.
    quiet: Duration,
    /// The files that the present look found too old, and one of them.
    too_old: (u64, Option<File>),
    by_entry_only: bool,
    watch: Option<Watch>,
    location: Arc<Location>,
    warnings: Warnings,
}

impl Discovery {
    /// With `by_entry_only`, files of one name in different folders are the same file.
    pub fn new(
        location: Arc<Location>,
        seen: Seen,
        by_entry_only: bool,
        warnings: Warnings,
        context: &RunContext,
    ) -> Result<Self> {
        let queue = Queue {
            seen,
            files: BTreeSet::new(),
            bytes: 0,
            keys: HashSet::new(),
            unsettled: HashMap::new(),
            quiet: Duration::ZERO,
            too_old: (0, None),
            by_entry_only,
            watch: (!location.is_remote()).then(|| Watch::new(context.signal.clone())),
            location: location.clone(),
            warnings: warnings.clone(),
        };
        Ok(Self {
            scanner: Scanner::new(location, warnings),
            queue,
            alarm: Alarm::new(context)?,
            next_scan: Instant::now(),
            has_looked: false,
            frozen: false,
        })
    }

    /// Queues all that is there now, and nothing after that.
    pub fn freeze(&mut self) -> Result<()> {
        (self.frozen, self.queue.watch) = (true, None);
        self.queue.unsettled.clear();
        self.scanner.forget_times();
        self.scan(Duration::ZERO)
    }

    pub fn refresh(&mut self) -> Result<()> {
        if self.frozen {
            return Ok(());
        }
        self.look()?;
        // Files written just before the start are the first trigger's, since the next may be hours away.
        if !std::mem::replace(&mut self.has_looked, true) && !self.queue.unsettled.is_empty() {
            std::thread::sleep(QUIET_IF_FOUND);
            self.look()?;
        }
        Ok(())
    }

    fn look(&mut self) -> Result<()> {
        self.read_notices()?;
        let now = Instant::now();
        let due: Vec<_> = self.queue.unsettled.extract_if(|_, (time, _)| *time <= now).collect();
        for (name, (_, quiet)) in due {
            self.look_at(&name, quiet)?;
        }
        if now >= self.next_scan {
            // An object appears whole.
            self.scan(if self.queue.location.is_remote() { Duration::ZERO } else { QUIET_IF_FOUND })?;
            let (least, factor) = match &self.queue.watch {
                Some(watch) if watch.is_reliable() => PAUSE_WITH_NOTICES,
                Some(_) => PAUSE_WITHOUT,
                None => PAUSE_IF_REMOTE,
            };
            self.next_scan = Instant::now() + least.max(now.elapsed() * factor);
        }
        self.alarm
            .set(self.queue.unsettled.values().map(|(time, _)| *time).fold(self.next_scan, Instant::min));
        Ok(())
    }

    fn read_notices(&mut self) -> Result<()> {
        let notices = self.queue.watch.as_ref().map(Watch::take).unwrap_or_default();
        if notices.some_lost {
            self.scanner.forget_times();
            self.next_scan = Instant::now();
        }
        // Only the last word on a file counts.
        let latest: HashMap<_, _> =
            notices.list.into_iter().map(|notice| (notice.name, notice.is_complete)).collect();
        for (name, is_complete) in latest {
            self.queue.unsettled.remove(&name);
            self.queue.warn_if_rewritten(&name)?;
            self.look_at(&name, if is_complete { Duration::ZERO } else { QUIET_IF_OPEN })?;
        }
        Ok(())
    }

    fn look_at(&mut self, name: &str, quiet: Duration) -> Result<()> {
        // A folder's notice says nothing about the files in it.
        let is_folder = self
            .queue
            .location
            .storage
            .store
            .stat(&self.queue.location.path(name))?
            .is_some_and(|entry| entry.is_folder);
        self.queue.quiet = if is_folder { QUIET_IF_FOUND } else { quiet };
        self.scanner.look_at(name, &mut self.queue)?;
        self.queue.warn_of_old_files(0);
        Ok(())
    }

    fn scan(&mut self, quiet: Duration) -> Result<()> {
        self.queue.quiet = quiet;
        self.scanner.scan(&mut self.queue)?;
        // Forgotten files are too old as well, and cannot be told from those that came late.
        self.queue.warn_of_old_files(self.queue.seen.forgotten());
        Ok(())
    }
}

impl Queue {
    pub fn key(&self, name: &str) -> Key {
        seen::key(if self.by_entry_only { location::split(name).1 } else { name })
    }

    /// Takes a file off the queue. It may have been queued with another time, after a restart.
    pub fn remove(&mut self, file: &File) {
        if !self.keys.remove(&self.key(&file.name)) {
            return;
        }
        let queued = self.files.take(file).or_else(|| {
            let (key, by_entry_only) = (self.key(&file.name), self.by_entry_only);
            let same = |other: &File| {
                other.name == file.name || (by_entry_only && seen::key(location::split(&other.name).1) == key)
            };
            self.files.extract_if(.., same).next()
        });
        self.bytes -= queued.map_or(0, |queued| queued.size);
        if self.keys.is_empty() {
            self.keys.shrink_to(1024);
        }
    }

    fn warn_if_rewritten(&self, name: &str) -> Result<()> {
        let Some(time) = self.seen.time(&self.key(name)) else { return Ok(()) };
        if let Some(entry) = self
            .location
            .storage
            .store
            .stat(&self.location.path(name))?
            .filter(|entry| entry.modified != time)
        {
            self.warnings.once("rewritten", || {
                format!(
                    "{} has changed since it was read, and a name is read only once; write each file elsewhere, \
                     and move it in under a new name when it is complete",
                    entry.path.display()
                )
            });
        }
        Ok(())
    }

    fn warn_of_old_files(&mut self, expected: u64) {
        if let (count, Some(file)) = std::mem::take(&mut self.too_old)
            && count > expected
        {
            self.warnings.once("too old", || {
                format!(
                    "files dated before {}, such as {}, are too old to be read; touch those that are new, or raise `maxFileAge`",
                    iso(self.seen.horizon()),
                    self.location.path(&file.name).display()
                )
            });
        }
    }
}

impl Visitor for Queue {
    fn knows(&mut self, name: &str) -> bool {
        let key = self.key(name);
        self.seen.time(&key).is_some() || self.keys.contains(&key) || self.unsettled.contains_key(name)
    }

    fn found(&mut self, file: File) {
        // Modification times come from the system's clock, whatever clock the query has.
        let age: Micros = SystemClock.now().saturating_sub(file.modified);
        // An open file that is still empty is more likely waiting for its contents than meant so.
        let is_waiting = self.quiet == QUIET_IF_OPEN && file.size == 0;
        if file.modified < self.seen.horizon() {
            self.too_old = (self.too_old.0 + 1, Some(file));
        } else if is_waiting || u128::from(age.unsigned_abs()) < self.quiet.as_micros() {
            self.unsettled.insert(file.name.into(), (Instant::now() + self.quiet, self.quiet));
        } else {
            self.keys.insert(self.key(&file.name));
            self.bytes += file.size;
            self.files.insert(file);
        }
    }

    fn entering(&mut self, folder: &str, path: &Path) {
        self.watch.iter_mut().for_each(|watch| watch.add(folder, path));
    }

    fn gone(&mut self, path: &Path) {
        self.watch.iter_mut().for_each(|watch| watch.remove(path));
    }
}
