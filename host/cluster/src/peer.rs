//! One worker, as the driver knows it from its heartbeats.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use url::Url;
use wasmill_model::{
    Error, ErrorKind, Result,
    cluster::{WorkerQuery, WorkerState, WorkerStatus},
};

use crate::links::Links;

pub(crate) const HEARTBEAT: Duration = Duration::from_secs(1);

/// Tells the operator of a worker's comings and goings.
pub(crate) type Herald = Arc<dyn Fn(&str) + Send + Sync>;

/// A worker's answer to a heartbeat, which lists the sessions that the driver still wants.
#[derive(Serialize, Deserialize)]
pub(crate) struct Pulse {
    /// Of the process.
    pub id: String,
    pub is_leaving: bool,
    pub cores: usize,
    pub cpu_seconds: f64,
    pub memory_bytes: u64,
    pub queries: Vec<WorkerQuery>,
}

#[derive(Default)]
pub(crate) struct Standing {
    pub status: WorkerStatus,
    /// Empty unless it answers.
    pub id: String,
    pub incarnation: u64,
    /// Of the last answer, or of the failure to get one.
    pub heard: Option<Instant>,
}

pub(crate) struct Peer {
    pub url: Url,
    pub address: Arc<str>,
    pub standing: watch::Sender<Standing>,
    pub sessions: Mutex<HashSet<String>>,
    /// False once its name no longer leads to it. It may finish what it has.
    pub is_listed: AtomicBool,
    pub links: Links,
    herald: Herald,
}

/// Unique across peers, since an address may be dropped and found again.
fn next_incarnation() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Relaxed) + 1
}

impl Peer {
    /// Its heartbeat goes on until it is dropped.
    pub fn start(url: Url, address: Arc<str>, links: Links, herald: Herald) -> Arc<Self> {
        let status = WorkerStatus { address: address.to_string(), ..WorkerStatus::default() };
        let standing = watch::Sender::new(Standing { status, ..Standing::default() });
        let peer = Arc::new(Self {
            url,
            address,
            standing,
            sessions: Mutex::default(),
            is_listed: true.into(),
            links,
            herald,
        });
        let weak = Arc::downgrade(&peer);
        tokio::spawn(async move {
            while let Some(peer) = weak.upgrade() {
                let pause = match peer.take_pulse().await {
                    Ok(pulse) => peer.note_pulse(pulse),
                    Err(error) => peer.give_up(&error),
                };
                drop(peer);
                tokio::time::sleep(pause).await;
            }
        });
        peer
    }

    async fn take_pulse(&self) -> Result<Pulse> {
        let sessions = serde_json::to_vec(&*self.sessions.lock()).map_err(Error::bug)?;
        let answer = self.links.pulse(&self.url, sessions).await;
        serde_json::from_slice(&answer?)
            .map_err(|_| Error::invalid("it is not a wasmill worker; check the port"))
    }

    /// Returns the time until the next heartbeat.
    fn note_pulse(&self, pulse: Pulse) -> Duration {
        self.change(|standing| {
            let (before, now) = (&standing.status, Instant::now());
            let load = match standing.heard.replace(now) {
                Some(then) if standing.id == pulse.id => {
                    (pulse.cpu_seconds - before.cpu_seconds) / (now - then).as_secs_f64() / pulse.cores as f64
                }
                _ => {
                    (standing.id, standing.incarnation) = (pulse.id, next_incarnation());
                    0.0
                }
            };
            let stays = !pulse.is_leaving && self.is_listed.load(Relaxed);
            standing.status = WorkerStatus {
                address: self.address.to_string(),
                state: if stays { WorkerState::Ready } else { WorkerState::Leaving },
                error: None,
                cores: pulse.cores,
                load: load.clamp(0.0, 1.0),
                cpu_seconds: pulse.cpu_seconds,
                memory_bytes: pulse.memory_bytes,
                queries: pulse.queries,
            };
        });
        HEARTBEAT
    }

    /// Counts it as lost, with all its sessions, until it answers again. Returns the time until it is next tried.
    pub fn give_up(&self, error: &Error) -> Duration {
        self.links.hang_up(&self.url);
        self.change(|standing| {
            let status = WorkerStatus {
                address: self.address.to_string(),
                state: if error.kind == ErrorKind::Invalid {
                    WorkerState::Refused
                } else {
                    WorkerState::Down
                },
                error: Some(error.message.clone()),
                ..WorkerStatus::default()
            };
            *standing = Standing {
                status,
                id: String::new(),
                incarnation: next_incarnation(),
                heard: Some(Instant::now()),
            };
        });
        HEARTBEAT / 4
    }

    fn change(&self, edit: impl FnOnce(&mut Standing)) {
        let mut news = None;
        self.standing.send_modify(|standing| {
            let before = standing.heard.map(|_| standing.status.state);
            edit(standing);
            let WorkerStatus { state, error, .. } = &standing.status;
            news = (before != Some(*state)).then(|| match (state, error.as_deref().unwrap_or_default()) {
                (WorkerState::Ready, _) => "is ready".into(),
                (WorkerState::Leaving, _) => "is leaving".into(),
                (WorkerState::Down, error) => format!("is down: {error}"),
                (WorkerState::Refused, error) => format!("cannot be used: {error}"),
            });
        });
        news.inspect(|news| (self.herald)(&format!("worker {} {news}", self.address)));
    }

    /// Ends when that incarnation is lost.
    pub async fn lost(&self, incarnation: u64) -> Error {
        let mut standing = self.standing.subscribe();
        let changed = standing.wait_for(|standing| standing.incarnation != incarnation).await;
        let cause = changed.ok().and_then(|standing| standing.status.error.clone());
        self.loss(cause.as_deref().unwrap_or("it was restarted"))
    }

    pub fn loss(&self, cause: &str) -> Error {
        Error::unavailable(format!("worker {} was lost: {cause}", self.address))
    }
}
