//! Spark's listener events, for subscribers to the event stream and for webhooks.
//!
//! A query never waits for either: whoever falls [`BACKLOG`] events behind misses some.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        mpsc::{self, SyncSender},
    },
    time::Duration,
};

use parking_lot::{Mutex, RwLock, RwLockUpgradableReadGuard};
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast;
use wasmill_connectors::webhook::Webhook;
use wasmill_model::{Result, signal::Signal};

use crate::{
    names,
    origins::Origins,
    problem::{Outcome, Problem},
    store::{
        catalog::{Catalog, Record},
        encode,
    },
    threads,
    wire::{self, Event, EventKind, ListenerSettings},
};

const BACKLOG: usize = 1024;
const TIMEOUT: Duration = Duration::from_secs(10);
const RETRIES: u32 = 4;

pub struct Published {
    pub kind: EventKind,
    pub query: String,
    pub json: String,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    name: String,
    settings: ListenerSettings,
}

impl Record for Stored {
    const KIND: &'static str = "listener";

    fn key(&self) -> String {
        self.name.clone()
    }
}

#[derive(Default)]
struct Tally {
    delivered: u64,
    dropped: u64,
    last_error: Option<String>,
}

impl Tally {
    fn count(&mut self, outcome: Result<(), String>) {
        match outcome {
            Ok(()) => self.delivered += 1,
            Err(error) => (self.dropped, self.last_error) = (self.dropped + 1, Some(error)),
        }
    }
}

/// A webhook and the thread that feeds it, which ends when this is dropped.
struct Listener {
    stored: Stored,
    queue: SyncSender<Arc<Published>>,
    signal: Arc<Signal>,
    tally: Arc<Mutex<Tally>>,
}

impl Listener {
    fn start(stored: Stored, origins: &Origins) -> Result<Self> {
        let webhook = Webhook::new(&stored.settings.url, TIMEOUT, RETRIES)?;
        // The grant may have gone since the listener was stored.
        let granted = origins.permit(&stored.settings.url);
        let (queue, events) = mpsc::sync_channel::<Arc<Published>>(BACKLOG);
        let listener = Self { stored, queue, signal: Arc::default(), tally: Arc::default() };
        let (signal, tally) = (listener.signal.clone(), listener.tally.clone());
        threads::spawn("listener", move || {
            for event in events.iter().take_while(|_| !signal.is_stopping()) {
                let key = uuid::Uuid::new_v4().to_string();
                let post =
                    |()| webhook.post("application/json", &key, event.json.as_bytes(), &signal, &|_| {});
                let outcome = granted.clone().and_then(post);
                tally.lock().count(outcome.map_err(|error| error.message));
            }
        })?;
        Ok(listener)
    }

    fn wants(&self, event: &Event) -> bool {
        let ListenerSettings { events, query, .. } = &self.stored.settings;
        (events.is_empty() || events.contains(&event.event))
            && query.as_ref().is_none_or(|name| *name == event.name)
    }

    fn show(&self) -> wire::Listener {
        let ListenerSettings { url, events, query } = self.stored.settings.clone();
        let tally = self.tally.lock();
        let (delivered, dropped, last_error) = (tally.delivered, tally.dropped, tally.last_error.clone());
        wire::Listener { name: self.stored.key(), url, events, query, delivered, dropped, last_error }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.signal.stop();
    }
}

pub struct Events {
    catalog: Arc<Catalog>,
    origins: Origins,
    subscribers: broadcast::Sender<Arc<Published>>,
    listeners: RwLock<BTreeMap<String, Listener>>,
}

impl Events {
    pub fn open(catalog: Arc<Catalog>, origins: Origins) -> Result<Self> {
        let start = |stored: Stored| Ok((stored.key(), Listener::start(stored, &origins)?));
        let listeners = catalog.load()?.into_iter().map(start).collect::<Result<_>>()?;
        Ok(Self {
            catalog,
            origins,
            subscribers: broadcast::Sender::new(BACKLOG),
            listeners: RwLock::new(listeners),
        })
    }

    pub fn subscribe(&self) -> broadcast::Receiver<Arc<Published>> {
        self.subscribers.subscribe()
    }

    pub fn publish(&self, event: &Event) {
        let listeners = self.listeners.read();
        if listeners.is_empty() && self.subscribers.receiver_count() == 0 {
            return;
        }
        let Ok(json) = encode(event) else { return };
        let published = Arc::new(Published { kind: event.event, query: event.name.clone(), json });
        for listener in listeners.values().filter(|listener| listener.wants(event)) {
            if listener.queue.try_send(published.clone()).is_err() {
                listener.tally.lock().count(Err(format!("the webhook is {BACKLOG} events behind")));
            }
        }
        drop(self.subscribers.send(published));
    }

    pub fn listeners(&self) -> Vec<wire::Listener> {
        self.listeners.read().values().map(Listener::show).collect()
    }

    pub fn set_listener(&self, name: String, settings: ListenerSettings) -> Result<wire::Listener> {
        names::check("listener", &name)?;
        self.origins.permit(&settings.url)?;
        let listener = Listener::start(Stored { name, settings }, &self.origins)?;
        let listeners = self.listeners.upgradable_read();
        self.catalog.put(&listener.stored)?;
        let shown = listener.show();
        RwLockUpgradableReadGuard::upgrade(listeners).insert(listener.stored.key(), listener);
        Ok(shown)
    }

    pub fn delete_listener(&self, name: &str) -> Outcome<()> {
        let listeners = self.listeners.upgradable_read();
        let missing = || Problem::not_found("listener", name, listeners.keys().map(String::as_str));
        self.catalog.remove(&listeners.get(name).ok_or_else(missing)?.stored)?;
        RwLockUpgradableReadGuard::upgrade(listeners).remove(name);
        Ok(())
    }
}
