//! The driver's list of workers, kept up to date from DNS and from their heartbeats.

use std::{
    collections::{BTreeMap, HashSet},
    net::SocketAddr,
    str::FromStr,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures::future::join_all;
use parking_lot::Mutex;
use wasmill_engine::cluster::{Cluster, Crew, Member};
use wasmill_model::{
    Error, Result,
    cluster::{WorkerState, WorkerStatus},
    error::Cause,
};

use crate::{
    Access,
    crew::Seats,
    links::{Links, worker_url},
    peer::{Herald, Peer},
};

const RESOLVE_EVERY: Duration = Duration::from_secs(2);
/// How long a start waits to hear from every worker, so that the first batch has them all.
const FIRST_LOOK: Duration = Duration::from_secs(3);

/// `HOST:PORT`, or several with commas. A name stands for all its addresses.
#[derive(Clone, Debug, PartialEq)]
pub struct WorkerList(pub(crate) Vec<(String, u16)>);

impl FromStr for WorkerList {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let entry = |text: &str| {
            if let Ok(address) = text.parse::<SocketAddr>() {
                return Some((address.ip().to_string(), address.port()));
            }
            let (name, port) = text.split_once(':')?;
            let is_name =
                !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
            port.parse().ok().filter(|_| is_name).map(|port| (name.to_owned(), port))
        };
        let entries = text.split(',').map(str::trim).map(|text| {
            entry(text).filter(|(_, port)| *port > 0).ok_or_else(|| {
                Error::invalid(format!(
                    "`{text}` is not a worker's address; write HOST:PORT, as in workers:4050"
                ))
            })
        });
        entries.collect::<Result<_>>().map(Self)
    }
}

pub struct Roster {
    list: WorkerList,
    links: Links,
    herald: Herald,
    /// For each entry of the list, what it last stood for, and why it could not be resolved since.
    found: Mutex<Vec<(Vec<SocketAddr>, Option<String>)>>,
    peers: Mutex<BTreeMap<SocketAddr, Arc<Peer>>>,
}

impl Roster {
    /// `herald` hears of each worker that comes or goes.
    pub fn start(
        list: WorkerList,
        access: Access,
        herald: impl Fn(&str) + Send + Sync + 'static,
    ) -> Result<Arc<Self>> {
        wasmill_cloud::block_on(async {
            let roster = Arc::new(Self::new(list, access, Arc::new(herald))?);
            // Whoever is slower joins later.
            let _ = tokio::time::timeout(FIRST_LOOK, roster.look_first()).await;
            let weak = Arc::downgrade(&roster);
            tokio::spawn(async move {
                while let Some(roster) = weak.upgrade() {
                    roster.resolve().await;
                    drop(roster);
                    tokio::time::sleep(RESOLVE_EVERY).await;
                }
            });
            Ok(roster)
        })
    }

    pub(crate) fn new(list: WorkerList, access: Access, herald: Herald) -> Result<Self> {
        let found = vec![(Vec::new(), None); list.0.len()].into();
        Ok(Self { list, links: Links::new(access)?, herald, found, peers: Mutex::default() })
    }

    async fn look_first(&self) {
        self.resolve().await;
        for peer in self.peers() {
            let _ = peer.standing.subscribe().wait_for(|standing| standing.heard.is_some()).await;
        }
    }

    async fn resolve(&self) {
        let lookups = self.list.0.iter().map(|(name, port)| tokio::net::lookup_host((name.as_str(), *port)));
        let answers = join_all(lookups).await.into_iter().map(|answer| answer.map(Vec::from_iter));
        self.enlist(answers.collect());
    }

    /// Takes what each entry of the list now stands for. One that cannot be resolved stays as it was.
    pub(crate) fn enlist(&self, answers: Vec<std::io::Result<Vec<SocketAddr>>>) {
        let (mut found, mut peers) = (self.found.lock(), self.peers.lock());
        for (((name, _), (addresses, failure)), answer) in self.list.0.iter().zip(&mut *found).zip(answers) {
            *failure = answer.map(|new| *addresses = new).err().map(|error| format!("{name}: {error}"));
            // A machine with both kinds of address is one worker.
            if addresses.iter().any(SocketAddr::is_ipv4) {
                addresses.retain(SocketAddr::is_ipv4);
            }
            for address in &*addresses {
                let (links, herald) = (self.links.clone(), self.herald.clone());
                let start =
                    || Peer::start(worker_url(*address, name), address.to_string().into(), links, herald);
                peers.entry(*address).or_insert_with(start);
            }
        }
        peers.retain(|address, peer| {
            let is_listed = found.iter().any(|(addresses, _)| addresses.contains(address));
            peer.is_listed.store(is_listed, Relaxed);
            is_listed || !peer.sessions.lock().is_empty()
        });
    }

    fn peers(&self) -> Vec<Arc<Peer>> {
        self.peers.lock().values().cloned().collect()
    }

    fn why_none(&self) -> Error {
        let workers = self.workers();
        let is_refused =
            !workers.is_empty() && workers.iter().all(|worker| worker.state == WorkerState::Refused);
        let reasons = workers.iter().map(|worker| {
            let fallback =
                if worker.state == WorkerState::Leaving { "it is leaving" } else { "no answer yet" };
            format!("{}: {}", worker.address, worker.error.as_deref().unwrap_or(fallback))
        });
        let found = self.found.lock();
        let reasons: Vec<_> =
            reasons.chain(found.iter().filter_map(|(_, failure)| failure.clone())).take(3).collect();
        let problem = format!("no worker can be used ({})", reasons.join("; "));
        match is_refused {
            // Not the query's fault, so a server starts it again once an upgrade is through.
            true => Error::unavailable(problem).because(Cause::Refused),
            false => Error::unavailable(problem + "; start `wasmill worker`, or correct `--workers`"),
        }
    }
}

impl Cluster for Roster {
    fn workers(&self) -> Vec<WorkerStatus> {
        self.peers().iter().map(|peer| peer.standing.borrow().status.clone()).collect()
    }

    fn members(&self) -> Result<Vec<Member>> {
        // Two addresses may lead to one process.
        let mut seen = HashSet::new();
        let member = |peer: Arc<Peer>| {
            let standing = peer.standing.borrow();
            (standing.status.state == WorkerState::Ready && seen.insert(standing.id.clone())).then(|| {
                Member {
                    address: peer.address.clone(),
                    incarnation: standing.incarnation,
                    cores: standing.status.cores,
                }
            })
        };
        let members: Vec<_> = self.peers().into_iter().filter_map(member).collect();
        if members.is_empty() { Err(self.why_none()) } else { Ok(members) }
    }

    fn crew(&self, session: &str, members: &[Member]) -> Option<Box<dyn Crew>> {
        let peers = self.peers.lock();
        let seat = |member: &Member| {
            peers
                .values()
                .find(|peer| peer.address == member.address)
                .map(|peer| (peer.clone(), member.incarnation))
        };
        let seats = members.iter().map(seat).collect::<Option<_>>()?;
        Some(Box::new(Seats::take(session, seats, self.links.clone())))
    }
}
