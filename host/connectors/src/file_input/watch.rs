//! The operating system's notices of changes in folders.
//!
//! A user may have only about 128 inotify instances, so all the queries of a process share one.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
};

use notify::{
    Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher,
    event::{CreateKind, ModifyKind, RenameMode},
};
use parking_lot::Mutex;
use wasmill_model::signal::Signal;

use super::location;

/// Past this many unread notices, a scan is cheaper.
const MAX_NOTICES: usize = 100_000;

/// For each watched folder, who wants its notices, and their name for it.
type Routes = HashMap<PathBuf, Vec<(Arc<Inbox>, String)>>;

static ROUTES: LazyLock<Mutex<Routes>> = LazyLock::new(Mutex::default);
/// Calls on it wait for its thread, which takes `ROUTES`; so never lock this while holding that.
static WATCHER: Mutex<Option<RecommendedWatcher>> = Mutex::new(None);

pub(super) struct Notice {
    pub name: String,
    /// Otherwise the file has only been created, and may still be being written.
    pub is_complete: bool,
}

#[derive(Default)]
pub(super) struct Notices {
    pub list: Vec<Notice>,
    pub some_lost: bool,
}

struct Inbox {
    notices: Mutex<Notices>,
    signal: Arc<Signal>,
}

impl Inbox {
    fn deliver(&self, notice: Option<Notice>) {
        let mut notices = self.notices.lock();
        match notice.filter(|_| notices.list.len() < MAX_NOTICES) {
            Some(notice) => notices.list.push(notice),
            None => notices.some_lost = true,
        }
        self.signal.wake();
    }
}

fn route(event: notify::Result<Event>) {
    let routes = ROUTES.lock();
    let Some(event) = event.ok().filter(|event| !event.need_rescan()) else {
        return routes.values().flatten().for_each(|(inbox, _)| inbox.deliver(None));
    };
    let is_complete = match event.kind {
        EventKind::Modify(ModifyKind::Name(RenameMode::From | RenameMode::Both)) => return,
        EventKind::Create(kind) => kind == CreateKind::Folder,
        _ => true,
    };
    for (folder, entry) in event.paths.iter().filter_map(|path| path.parent().zip(path.file_name())) {
        let entry = location::encode(entry);
        for (inbox, name) in routes.get(folder).into_iter().flatten().filter(|_| !entry.starts_with('.')) {
            inbox.deliver(Some(Notice { name: location::join(name, &entry), is_complete }));
        }
    }
}

/// One source's watches, which end when it is dropped.
pub(super) struct Watch {
    inbox: Arc<Inbox>,
    folders: HashSet<PathBuf>,
    failed: bool,
}

impl Watch {
    pub fn new(signal: Arc<Signal>) -> Self {
        Self {
            inbox: Arc::new(Inbox { notices: Mutex::default(), signal }),
            folders: HashSet::new(),
            failed: false,
        }
    }

    /// Also renews the watch on a folder that has been replaced.
    pub fn add(&mut self, name: &str, folder: &Path) {
        let mut watcher = WATCHER.lock();
        if self.folders.insert(folder.into()) {
            ROUTES.lock().entry(folder.into()).or_default().push((self.inbox.clone(), name.into()));
        }
        if watcher.is_none() {
            let kinds = EventKindMask::CREATE | EventKindMask::MODIFY_NAME | EventKindMask::ACCESS_CLOSE;
            *watcher = RecommendedWatcher::new(route, Config::default().with_event_kinds(kinds)).ok();
        }
        self.failed |= watcher
            .as_mut()
            .is_none_or(|watcher| watcher.watch(folder, RecursiveMode::NonRecursive).is_err());
    }

    pub fn remove(&mut self, folder: &Path) {
        if !self.folders.remove(folder) {
            return;
        }
        let mut watcher = WATCHER.lock();
        let mut routes = ROUTES.lock();
        let mut others = routes.remove(folder).unwrap_or_default();
        others.retain(|(inbox, _)| !Arc::ptr_eq(inbox, &self.inbox));
        if others.is_empty() {
            drop(routes);
            // The watch on a deleted folder has ended by itself.
            let _ = watcher.as_mut().map(|watcher| watcher.unwatch(folder));
        } else {
            routes.insert(folder.into(), others);
        }
    }

    /// Whether every new file should bring a notice.
    pub fn is_reliable(&self) -> bool {
        !self.failed && !self.folders.is_empty()
    }

    pub fn take(&self) -> Notices {
        std::mem::take(&mut self.inbox.notices.lock())
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.folders.clone().iter().for_each(|folder| self.remove(folder));
    }
}
